"""Describes a table's columns to the compiled parser."""

from functools import cache

import numpy as np
import pyarrow as pa

from loader.batches.columns import is_valid, slots
from loader.catalog import MAX, Column
from loader.catalog.collations import UTF8, codec_of
from loader.coercion import rule_for
from loader.coercion.remedies import Remedies
from loader.coercion.temporal import tick_range
from loader.sources.fastlane import _native
from loader.sources.fastlane.date_program import date_program

# These codes must match the enums in column.h.
_KINDS = ("other", "bit", "integer", "decimal", "float", "date", "time", "datetime", "datetimeoffset", "uuid")
_NVARCHAR, _VARCHAR, _UTF8, _VARBINARY, _BINARY = range(len(_KINDS), len(_KINDS) + 5)
TEXTS = (_NVARCHAR, _VARCHAR, _UTF8)
_NULLABLE, _OPTIONAL, _IGNORED, _HEX, _TRIMMED, _MARKERS = 1, 2, 4, 8, 16, 32
_TEMPORAL = ("date", "time", "datetime", "datetimeoffset")
_LEGACY_SCALES = {"datetime": -1, "smalldatetime": -2}
_LARGEST = 2**63 - 1
_ASCII = 367  # the code page number of ASCII


@cache
def _one_byte_characters(code_page: int) -> bytes:
    """Returns a bitmap of the Unicode characters that take one byte in this code page."""
    codec, present = codec_of(code_page), np.zeros(2**16, bool)
    for character in (bytes([byte]).decode(codec, "ignore") for byte in range(256)):
        if character and len(character.encode(codec, "ignore")) == 1:
            present[ord(character)] = True
    return np.packbits(present, bitorder="little").tobytes()


def column_spec(column: Column, width: int) -> "_native.Spec":
    """Describes a column to the compiled parser. Code 0 leaves every value but NULL to the Python lane."""
    kind, characters = column.type, b""
    code = _KINDS.index(kind.family) if kind.family in _KINDS else 0
    low, high, scale = 0, _LARGEST if kind.length == MAX else kind.length, kind.scale
    if kind.family == "integer":
        low, high = kind.bounds
    elif kind.family == "decimal":
        low, high = kind.precision - kind.scale, min(_LARGEST, kind.bounds[1])
    elif kind.family in _TEMPORAL:
        (low, high, _), scale = tick_range(kind), _LEGACY_SCALES.get(kind.name, scale)
        characters = date_program(column)
    elif kind.family == "binary":
        code = _BINARY if kind.name == "binary" else _VARBINARY
    elif kind.family == "text" and kind.name != "xml":
        code = _NVARCHAR if not kind.uses_code_page else _UTF8 if column.code_page == UTF8 else _VARCHAR
        characters = _one_byte_characters(column.code_page or 1252) if code == _VARCHAR else b""
    if native := kind.native:
        if native.is_numeric or kind.family == "decimal":
            code = 0
        elif kind.family == "text":  # text that may be too long goes to the Python lane, which counts characters
            high = min(high, native.characters or high)
            if native.encoding and code:
                code, characters = _VARCHAR, _one_byte_characters(_ASCII)
    if kind.is_clr or kind.validator:
        code = 0
    flags = column.nullable * _NULLABLE | column.optional * _OPTIONAL | (column.rules.binary_format == "hex") * _HEX
    return code, width, flags, scale, low, high, characters


def _marker_slots(column: Column, width: int, remedies: Remedies) -> bytes:
    array = rule_for(column).convert(list(map(str, remedies.markers)), {str})[0]
    found = slots(array, np.uint8, width)[is_valid(array)]
    return bytes([len(found)]) + found.tobytes()


def remedied_spec(column: Column, spec: "_native.Spec", remedies: Remedies) -> "_native.Spec":
    """Text is mended once it is parsed, so padding must not make it too long.

    The parser finds the markers of dates itself. In other columns, whatever may be a marker must become an odd value.
    """
    code, width, flags, scale, low, high, characters = spec
    if column.rules.ignore:  # Its values are read as text, only to be counted.
        counted = _NVARCHAR, 0, _NULLABLE | _IGNORED, 0, 0, _LARGEST, b""
        return counted if column.nullable or column.optional else (0, width, 0, 0, 0, 0, b"")
    if code in TEXTS:
        high = _LARGEST if remedies.mends_text else high
    elif code and column.type.family not in _TEMPORAL and remedies.hides_values:
        if column.type.family in ("integer", "decimal", "float") and len(remedies.markers) < 256:
            flags, characters = flags | _MARKERS, _marker_slots(column, width, remedies)
        else:
            code = 0
    return code, width, flags | bool(column.rules.trim) * _TRIMMED, scale, low, high, characters


def slot_width(data_type: pa.DataType) -> int:
    """Returns the bytes that one value takes in the parser's output, or 0 for a type of variable length."""
    if data_type in (pa.string(), pa.binary()):
        return 0
    return 16 if pa.types.is_struct(data_type) else max(1, int(data_type.bit_width) // 8)
