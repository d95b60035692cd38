"""Has the compiled lane rewrite CSV as JSON, and splices in the rows that it left to the Python lane."""

from collections.abc import Iterator, Sequence

import numpy as np
import orjson
import pyarrow as pa

from loader.catalog import Column
from loader.contracts import MB, Bytes, Refusal
from loader.sources.csv.decode import CsvDecoder, Piece
from loader.sources.csv.header import Header
from loader.sources.csv.split import JSON_GROWTH, PYTHON_BYTES
from loader.sources.fastlane import _native

# Bounds the JSON of a chunk that has grown to hold one very long row.
_MOST_JSON = 8 * MB


def _valid_start(data: memoryview) -> memoryview:
    """Returns the data up to its first byte that is not UTF-8."""
    try:
        offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
        pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)]).validate(full=True)
    except pa.ArrowInvalid:  # Arrow checks without making a copy, but does not say where.
        try:
            str(data, "utf-8")
        except UnicodeDecodeError as error:
            return data[: error.start]
    return data


class FastCsvDecoder(CsvDecoder):
    def __init__(
        self,
        header: Header,
        decimal: str | None,
        null: str | None,
        columns: Sequence[Column],
        dialect: "_native.Dialect",
    ) -> None:
        super().__init__(header, decimal, null, columns)
        self._dialect = dialect
        firsts = {name: number for number, name in reversed(list(enumerate(header.names)))}
        self._fields = tuple(self._field(n, name, firsts[name] < n) for n, name in enumerate(header.names))

    def _field(self, number: int, name: str, is_repeated: bool) -> "_native.Field":
        # These are in the order of the enum in csv.c.
        traits = (
            name in self._numeric,
            name in self._numeric and self._numeric[name].rules.null_if_has_digits,
            name in self._empty_is_null,
            name.lower() in self._never_text,
            number in self._empty_values,
            is_repeated,
        )
        return orjson.dumps(name) + b":", sum(trait << bit for bit, trait in enumerate(traits))

    def _number_of(self, cell: int, text: str) -> str | None:
        return self._numeric_cell(self._header.names[cell], text)

    def _pieces(self, data: Bytes) -> Iterator[Piece]:
        rest, before = memoryview(data).cast("B"), 0
        valid, most = _valid_start(rest), min(JSON_GROWTH * max(len(rest), PYTHON_BYTES), _MOST_JSON)
        while rest:
            text, count, end, doubtful = _native.csv_to_json(
                valid, self._dialect, self._fields, self._number_of, most, PYTHON_BYTES
            )
            if not end:  # The file's last row has no line end, or this row is malformed.
                end, doubtful = len(rest), [(0, 0, 0, len(rest))]
            piece = self._spliced(text, count, doubtful, rest, before)
            yield piece
            rest, valid, before = rest[end:], valid[end:], before + piece.records

    def _spliced(
        self, text: bytes, count: int, doubtful: list["_native.Doubtful"], data: memoryview, before: int
    ) -> Piece:
        """`before` is the number of the chunk's records that come before these."""
        view, parts, done, added = memoryview(text), list[Bytes](), 0, 0
        refusals: dict[int, Refusal] = {}
        for sure, offset, start, end in doubtful:
            piece = self._piece(data[start:end], before + sure + added)
            if piece.records:
                parts += view[done:offset], piece.json, b","
                done, added = offset, added + piece.records
                refusals |= piece.refusals
        if parts:
            view = memoryview(b"".join([*parts, view[done:]]))
        return Piece(view[:-1], count + added, refusals)
