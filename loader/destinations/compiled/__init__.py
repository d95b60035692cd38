"""The compiled encoders: an optional C extension that writes a batch's rows for a server in one pass.

Each destination also has an encoder in Arrow, for installs without the extension and for batches that it declines.
"""

import os
from collections.abc import Callable, Sequence
from enum import IntEnum
from importlib.util import find_spec
from typing import Any, NamedTuple

import pyarrow as pa

from loader.contracts import Encoder


def is_available() -> bool:
    return os.environ.get("LOADER_LANE", "").lower() != "python" and bool(find_spec(f"{__name__}._rows"))


class Form(IntEnum):
    """How a value is written. The same as the enum in field.h."""

    BIT = 0
    NUMBER = 1
    DECIMAL = 2
    MONEY = 3
    GUID = 4
    DATE = 5
    TIME = 6
    DATETIME2 = 7
    DATETIMEOFFSET = 8
    SMALLDATETIME = 9
    DATETIME = 10
    BYTES = 11
    UTF16 = 12
    CODE_PAGE = 13


class Field(NamedTuple):
    """What is the same in every batch of a column. See Field in field.h."""

    name: str
    form: Form
    prefix: int = 1
    precision: int = 0
    scale: int = 0
    table: bytes = b""

    def spec(self, batch: pa.RecordBatch) -> tuple[Any, ...]:
        array, data = batch.column(self.name), None
        if self.form == Form.DATETIMEOFFSET:
            # The extension counts both parts' slots from one place, and Arrow need not.
            array, minutes = (pa.concat_arrays([part]) if part.offset else part for part in array.flatten())
            data = minutes.buffers()[1]
        validity, slots, *text = array.buffers()
        buffers = validity if array.null_count else None, slots, text[0] if text else data
        width = 4 if array.type in (pa.string(), pa.binary()) else array.type.bit_width // 8
        layout = self.form, width, self.prefix, self.precision, self.scale, array.offset
        return *layout, *(buffer or b"" for buffer in buffers), self.table


def encoder(write: Callable[[Any, int], bytearray | None], fields: Sequence[Field], otherwise: Encoder) -> Encoder:
    """`write` is one of the extension's functions. A batch that it declines goes to `otherwise`."""

    def encode(batch: pa.RecordBatch) -> "pa.Buffer | bytes":
        rows = write(tuple(field.spec(batch) for field in fields), len(batch))
        return otherwise(batch) if rows is None else pa.py_buffer(rows)

    return encode
