"""Keeps long values out of DuckDB, which holds 2,048 rows at a time however long they are.

A short stand-in goes through the query in the place of each.
"""

import hashlib
import secrets
from collections.abc import Callable, Collection, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from loader.batches.columns import Numbers, int64_array, is_valid, spans
from loader.batches.sizes import cuts, row_bytes, value_bytes

_LONG_ROW, _LONG_VALUE = 2048, 64  # Only the long values of long rows are replaced.
_MARK_BYTES, _DIGITS = 16, 12
_STAND_IN_BYTES = _MARK_BYTES + 2 * _DIGITS  # the mark, and then the value's place in the file and its length


def _is_variable(array: pa.Array) -> bool:
    return array.type in (pa.string(), pa.binary())


def _values(array: pa.Array, rows: Numbers) -> Iterator[bytes]:
    offsets, data = spans(array)
    return (data[offsets[row] : offsets[row + 1]].tobytes() for row in rows)


def _replaced(array: pa.Array, rows: Numbers, values: list[bytes]) -> pa.Array:
    offsets = np.cumsum([0, *map(len, values)], dtype=np.int32)
    new = pa.Array.from_buffers(array.type, len(values), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))])
    places = np.arange(len(array))
    places[rows] = len(array) + np.arange(len(rows))
    return pa.concat_arrays([array, new]).take(int64_array(places))


class LongValues:
    def __init__(self, file: IO[bytes], longest_row: int) -> None:
        self._file, self._size, self._longest_row = file, 0, min(longest_row, _LONG_ROW)
        self._mark = secrets.token_hex(_MARK_BYTES // 2).encode()  # It begins every stand-in, and no real value.

    def set_aside(self, batch: pa.RecordBatch, names: Collection[str]) -> pa.RecordBatch:
        """Moves the long values of these columns to the file."""
        if not names or not (is_long := row_bytes(batch) > self._longest_row).any():
            return batch
        return self._shortened(batch, names, lambda sizes: is_long & (sizes > _LONG_VALUE), self._written)

    def digested(self, batch: pa.RecordBatch, names: Collection[str]) -> pa.RecordBatch:
        """Replaces long values by their digests, which is enough to tell equal ones. They cannot be restored."""
        longest = max(2 * _LONG_VALUE, _LONG_ROW // max(1, len(names)))
        return self._shortened(batch, names, lambda sizes: sizes > longest, self._digest)

    def _digest(self, value: bytes) -> bytes:
        return self._mark + hashlib.sha256(value).hexdigest().encode()

    def _written(self, value: bytes) -> bytes:
        place, self._size = self._size, self._size + self._file.write(value)
        return b"%b%0*x%0*x" % (self._mark, _DIGITS, place, _DIGITS, len(value))

    @staticmethod
    def _shortened(
        batch: pa.RecordBatch,
        names: Collection[str],
        chosen: Callable[[Numbers], Numbers],
        stand_in: Callable[[bytes], bytes],
    ) -> pa.RecordBatch:
        for number, (field, array) in enumerate(zip(batch.schema, batch.columns, strict=True)):
            if field.name in names and _is_variable(array):
                rows = np.flatnonzero(chosen(value_bytes(array)) & is_valid(array))
                if len(rows):
                    batch = batch.set_column(
                        number, field, _replaced(array, rows, [*map(stand_in, _values(array, rows))])
                    )
        return batch

    def _stand_ins(self, array: pa.Array) -> dict[int, tuple[int, int]]:
        """The place and length of the value for each row that has a stand-in."""
        rows = np.flatnonzero(value_bytes(array) == _STAND_IN_BYTES) if _is_variable(array) else np.zeros(0, int)
        return {
            int(row): (int(text[_MARK_BYTES:-_DIGITS], 16), int(text[-_DIGITS:], 16))
            for row, text in zip(rows, _values(array, rows) if len(rows) else (), strict=True)
            if text.startswith(self._mark)
        }

    def _read(self, place: int, length: int) -> bytes:
        self._file.seek(place)
        return self._file.read(length)

    def restored(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Yields the rows with their own values, in batches of a bounded size. Nothing may be set aside after this."""
        if not self._size:
            yield batch
            return
        sizes = row_bytes(batch)
        for array in batch.columns:
            for row, (_, length) in self._stand_ins(array).items():
                sizes[row] += length
        for cut in cuts(sizes):
            part = batch[cut]
            for number, (field, array) in enumerate(zip(part.schema, part.columns, strict=True)):
                if found := self._stand_ins(array):
                    values = [self._read(*where) for where in found.values()]
                    part = part.set_column(number, field, _replaced(array, np.array(list(found)), values))
            yield part
