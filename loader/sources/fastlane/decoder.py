"""Calls the compiled parser, and merges its rows with the rows that it left to the Python lane."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import orjson
import pyarrow as pa

from loader.batches.columns import batch_schema, slots, spans
from loader.catalog import Column
from loader.coercion.records import empty_rows
from loader.coercion.remedies import note_markers
from loader.coercion.text import TextRule
from loader.contracts import INDEX_MASK, POSITION, Bytes, Malformed, Spelling, Tally
from loader.sources.fastlane import _native
from loader.sources.fastlane.specs import TEXTS, column_spec, remedied_spec, slot_width
from loader.sources.json.decode import JsonDecoder

_IGNORED, _UNSURE = -1, -2  # as in records.c
_HEX_DIGITS = re.compile("(0x)?[0-9a-f]*", re.IGNORECASE)

_CELLS_A_BATCH = 400_000
# Records that the compiled parser is unsure of become large Python objects, so they are decoded in groups of this size.
_UNSURE_BYTES = 2**19


def _array(data_type: pa.DataType, rows: int, output: "_native.ColumnBuffers") -> pa.Array:
    nulls, _, bits, values, text = output
    validity = pa.py_buffer(bits) if nulls else None
    if pa.types.is_struct(data_type):
        ticks, minutes = np.frombuffer(values, np.int64).reshape(-1, 2).T
        children = [pa.array(ticks.copy()), pa.array(minutes.astype(np.int16))]
        return pa.Array.from_buffers(data_type, rows, [validity], nulls, children=children)
    if data_type.id == pa.lib.Type_BOOL:
        values = np.packbits(np.frombuffer(values, np.uint8), bitorder="little").tobytes()
    buffers = [validity, pa.py_buffer(values), pa.py_buffer(text)]
    return pa.Array.from_buffers(data_type, rows, buffers[: data_type.num_buffers], nulls)


def _shows_base64(array: pa.Array, padded: bool) -> bool:
    """Whether some value cannot have been written in hex. In real Base64, the first value nearly always shows that."""
    texts = (base64.b64encode(value.as_py()).decode() for value in array if value.is_valid)
    # The zeros that pad a value to a fixed width add only the hex digit A, and perhaps equals signs.
    return not all(_HEX_DIGITS.fullmatch(text.rstrip("=") if padded else text) for text in texts)


class FastDecoder(JsonDecoder):
    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__(columns)
        self._columns, self._schema = columns, batch_schema(columns)
        self._types = self._schema.types[:-1]
        specs, remedies = (
            [column_spec(c, slot_width(t)) for c, t in zip(columns, self._types, strict=True)],
            self._converter.remedies,
        )
        self._specs = tuple(map(remedied_spec, columns, specs, remedies))
        self._ignored = [slot for slot, column in enumerate(columns) if column.rules.ignore and self._specs[slot][0]]
        self._types = [pa.string() if slot in self._ignored else kind for slot, kind in enumerate(self._types)]
        # For each text column that has remedies, the most bytes that are sure to fit it.
        self._mended = {
            slot: spec[5] for slot, spec in enumerate(specs) if spec[0] in TEXTS and remedies[slot].mends_text
        }
        self._maybe_hex = [c for c in columns if c.type.family == "binary" and not c.rules.binary_format]

    def decode(self, data: Bytes, first: int, tally: Tally) -> Iterator[pa.RecordBatch]:
        rest = memoryview(data).cast("B")
        while True:
            part = Tally()
            if not (found := self._part(rest, first + tally.records, part)):
                yield from super().decode(rest, first, tally)  # the Python lane decodes the rest
                return
            tally.add(part)
            tally.refusals += part.refusals
            tally.keyless += part.keyless
            yield found[0]
            if not (rest := rest[found[1] :]):
                return

    def _part(self, data: memoryview, first: int, tally: Tally) -> tuple[pa.RecordBatch, int] | None:
        """Decodes records from the start of `data`. Returns a batch, and the number of bytes consumed.

        Returns None if the JSON is broken, a binary column might be in hex, or a mended value might be refused.
        """
        most = max(1, _CELLS_A_BATCH // max(1, len(self._specs)))
        if not (parsed := _native.parse(data, self._specs, lambda key: self._column_of(key, tally), most)):
            return None
        rows, end, output, unsure = parsed
        positions = np.arange(first, first + rows + len(unsure))
        if unsure:
            positions = np.delete(positions, [index for index, _, _ in unsure])
        arrays = [_array(kind, rows, column) for kind, column in zip(self._types, output, strict=True)]
        if not self._mend(arrays, tally):
            return None
        for slot in self._converter.watched:
            if output[slot][1] or slot in self._mended:  # The parser has counted the values that may be markers.
                note_markers(self._columns[slot], arrays[slot], tally)
        arrays.append(pa.Array.from_buffers(pa.int64(), rows, [None, pa.py_buffer(positions)]))
        batch = pa.RecordBatch.from_arrays(arrays, schema=self._schema)
        for column in self._maybe_hex:
            if not spans(array := batch.column(column.name))[1].size:
                continue
            if not _shows_base64(array, padded=column.type.name == "binary"):
                return None
            tally.spellings[column.name] = Spelling.OTHER
        tally.records = rows
        for column, (code, *_), (_, rounded, *_) in zip(self._columns, self._specs, output, strict=True):
            if rounded and code not in TEXTS:
                tally.changes["rounded", column.name] = rounded
        if unsure:
            try:
                batch = pa.concat_batches([batch, *self._unsure(data, unsure, first, tally)])
            except Malformed:
                return None
            batch = batch.take(slots(batch.column(POSITION), np.int64).argsort())
        if tally.ignored and (empty := empty_rows(arrays[:-1])):
            records = self.originals(data[:end], (positions[empty] - first).tolist())
            keyless = [self._converter.is_keyless(json.loads(record, parse_int=str)) for record in records]
            tally.keyless = sorted([*tally.keyless, *(positions[empty][keyless] & INDEX_MASK).tolist()])
        return batch, end

    def _mend(self, arrays: list[pa.Array], tally: Tally) -> bool:
        """Applies the remedies in place. Returns whether every value is then sure to fit its column."""
        for slot in self._ignored:
            self._converter.remedies[slot].count_ignored(arrays[slot], tally)
            arrays[slot] = pa.nulls(len(arrays[slot]), self._schema.types[slot])
        for slot, most in self._mended.items():
            rule, nulls = self._converter.rules[slot], arrays[slot].null_count
            array = arrays[slot] = self._converter.remedies[slot].of_text(arrays[slot], tally)
            if array.null_count > nulls and not rule.column.nullable:
                return False
            if np.diff(spans(array)[0]).max(initial=0) > most and not (isinstance(rule, TextRule) and rule.fits(array)):
                return False
        return True

    def _unsure(
        self, data: memoryview, unsure: list["_native.Unsure"], first: int, tally: Tally
    ) -> Iterator[pa.RecordBatch]:
        for _, group in groupby(unsure, lambda record: record[1] // _UNSURE_BYTES):
            records = list(group)
            text = b",".join(data[start:end] for _, start, end in records)
            yield from self.piece(text, np.array([first + index for index, _, _ in records]), tally)

    def _column_of(self, quoted: bytes, tally: Tally) -> int:
        try:
            slot = self._converter.slot_of(orjson.loads(quoted), tally)
        except orjson.JSONDecodeError:
            return _UNSURE
        return _IGNORED if slot is None else slot
