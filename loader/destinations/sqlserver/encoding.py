"""Chooses the encoder of native rows: the compiled one if it is installed, or else that of `native.py`."""

from collections.abc import Sequence
from functools import cache

import pyarrow as pa

from loader.catalog import Column
from loader.catalog.collations import UTF8, codec_of
from loader.contracts import Encoder
from loader.destinations import compiled
from loader.destinations.compiled import Field, Form
from loader.destinations.sqlserver.layout import prefix_bytes

_BY_FAMILY = {"integer": Form.NUMBER, "float": Form.NUMBER, "uuid": Form.GUID, "binary": Form.BYTES}
_DOUBLE_BYTE_PAGES = (932, 936, 949, 950)


def native_encoder(columns: Sequence[Column]) -> Encoder:
    def with_arrow(batch: pa.RecordBatch) -> pa.Buffer:
        from loader.destinations.sqlserver import native

        return native.encode(batch, columns)

    if not compiled.is_available():
        return with_arrow
    from loader.destinations.compiled import _rows

    return compiled.encoder(_rows.sqlserver, list(map(field, columns)), with_arrow)


def field(column: Column) -> Field:
    kind, table = column.type, b""
    if kind.family != "text":
        form = _BY_FAMILY.get(kind.family) or Form[kind.name.upper()]
    elif not kind.uses_code_page:
        form = Form.UTF16
    elif column.code_page == UTF8:
        form = Form.BYTES
    else:
        form, table = Form.CODE_PAGE, _table(column.code_page or 1252)
    return Field(column.name, form, prefix_bytes(kind), kind.precision, kind.scale, table)


@cache
def _table(code_page: int) -> bytes:
    """Two bytes for each character below U+10000: its bytes in the code page, and then zeros."""
    table, codec = bytearray(2 * 0x10000), codec_of(code_page)
    is_double = code_page in _DOUBLE_BYTE_PAGES
    for character in map(chr, range(0x10000)) if is_double else bytes(range(256)).decode(codec, "ignore"):
        encoded, place = character.encode(codec, "ignore"), 2 * ord(character)
        table[place : place + len(encoded)] = encoded
    return bytes(table)
