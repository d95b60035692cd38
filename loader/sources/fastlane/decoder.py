"""Calls the compiled parser, and merges its rows with the rows that it left to the Python lane."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
import orjson
import pyarrow as pa

from loader.batches.columns import Numbers, batch_schema, int64_array, is_valid, slots, spans
from loader.catalog import Column
from loader.coercion.records import empty_rows, without_rows
from loader.coercion.remedies import note_markers
from loader.coercion.text import TextRule
from loader.coercion.validated import ValidatedRule
from loader.contracts import INDEX_MASK, POSITION, Bytes, Malformed, Refusal, Spelling, Tally
from loader.sources.fastlane import _native
from loader.sources.fastlane.date_program import DATE_CHANGES
from loader.sources.fastlane.odd import with_odd_values
from loader.sources.fastlane.specs import TEXTS, column_spec, remedied_spec, slot_width
from loader.sources.json.decode import JsonDecoder, parse_exactly
from loader.sources.json.dense import is_dense
from loader.sources.json.scan import record_ends
from loader.sources.json.split import SPACE

_IGNORED, _UNSURE = -1, -2  # as in records.c
_HEX_DIGITS = re.compile("(0x)?[0-9a-f]*", re.IGNORECASE)

_CELLS_A_BATCH = 400_000
# Records that the compiled parser is unsure of become large Python objects, so they are decoded in groups of this size.
_UNSURE_BYTES = 2**19


def _array(data_type: pa.DataType, rows: int, output: "_native.ColumnBuffers") -> pa.Array:
    nulls, _, bits, values, text = output[:5]
    buffers, kind = [pa.py_buffer(bits) if nulls else None], data_type.id
    if kind == pa.lib.Type_STRUCT:
        ticks, minutes = np.frombuffer(values, np.int64).reshape(-1, 2).T
        offsets = pa.Array.from_buffers(pa.int16(), rows, [None, pa.py_buffer(minutes.astype(np.int16))])
        return pa.Array.from_buffers(data_type, rows, buffers, nulls, children=[int64_array(ticks), offsets])
    is_bit = kind == pa.lib.Type_BOOL
    buffers.append(pa.py_buffer(np.packbits(np.frombuffer(values, np.uint8), bitorder="little") if is_bit else values))
    if kind in (pa.lib.Type_STRING, pa.lib.Type_BINARY):
        buffers.append(pa.py_buffer(text))
    return pa.Array.from_buffers(data_type, rows, buffers, nulls)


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
        # A validator is given the values that have passed the usual rule, so the parser need not know of it.
        usual = [replace(c, type=replace(c.type, validator=None)) if c.type.validator else c for c in columns]
        specs = [column_spec(c, slot_width(t)) for c, t in zip(usual, self._types, strict=True)]
        remedies = self._converter.remedies
        self._specs = tuple(map(remedied_spec, usual, specs, remedies))
        self._ignored = [slot for slot, column in enumerate(columns) if column.rules.ignore and self._specs[slot][0]]
        self._types = [pa.string() if slot in self._ignored else kind for slot, kind in enumerate(self._types)]
        # For each text column that has remedies, the most bytes that are sure to fit it.
        self._mended = {
            slot: spec[5] for slot, spec in enumerate(specs) if spec[0] in TEXTS and remedies[slot].mends_text
        }
        self._maybe_hex = [n for n, c in enumerate(columns) if c.type.family == "binary" and not c.rules.binary_format]
        self._matched: dict[bytes, int] = {}  # The parser asks about each key again in each batch.
        self._validated = [slot for slot, column in enumerate(columns) if column.type.validator]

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

        Returns None if the JSON is broken, or a binary column might be in hex.
        """
        most = max(1, _CELLS_A_BATCH // max(1, len(self._specs)))
        if not (parsed := _native.parse(data, self._specs, partial(self._column_of, tally), most)):
            return None
        rows, end, output, unsure = parsed
        positions = np.arange(first, first + rows + len(unsure))
        if unsure:
            positions = np.delete(positions, [index for index, _, _ in unsure])
        arrays = [_array(kind, rows, column) for kind, column in zip(self._types, output, strict=True)]
        if not self._is_base64(arrays, tally):
            return None
        refused, changed = self._finish(arrays, output, tally)
        batch = pa.RecordBatch.from_arrays([*arrays, int64_array(positions)], schema=self._schema)
        batch = without_rows(batch, refused)
        for slot in self._converter.watched:
            if output[slot][1] or slot in changed:  # The parser has counted the values that may be markers.
                note_markers(self._columns[slot], batch.column(slot), tally)
        tally.records = rows
        try:
            if unsure:
                batch = pa.concat_batches([batch, *self._unsure(data, unsure, first, tally)])
                batch = batch.take(slots(batch.column(POSITION), np.int64).argsort())
        except Malformed:
            return None
        if refused:
            tally.refusals += self._refusals(data[:end], positions[refused], first)
        if tally.ignored and (empty := empty_rows(arrays)):
            records = self.originals(data[:end], (positions[empty] - first).tolist())
            keyless = [self._converter.is_keyless(parse_exactly(record, is_dense(record))[0]) for record in records]
            tally.keyless = sorted([*tally.keyless, *(positions[empty][keyless] & INDEX_MASK).tolist()])
        return batch, end

    def _is_base64(self, arrays: list[pa.Array], tally: Tally) -> bool:
        """Whether it is sure that no column was read as Base64 that was meant as hex."""
        for slot in self._maybe_hex:
            if slot not in self._ignored and spans(arrays[slot])[1].size:
                if not _shows_base64(arrays[slot], padded=self._columns[slot].type.name == "binary"):
                    return False
                tally.spellings[self._columns[slot].name] = Spelling.OTHER
        return True

    def _finish(
        self, arrays: list[pa.Array], output: list["_native.ColumnBuffers"], tally: Tally
    ) -> tuple[list[int], set[int]]:
        """Does in place what the parser left undone. Returns the refused rows, and the columns that have changed."""
        rules, remedies, refused = self._converter.rules, self._converter.remedies, set[int]()
        for slot in self._ignored:
            remedies[slot].count_ignored(arrays[slot], tally)
            arrays[slot] = pa.nulls(len(arrays[slot]), self._schema.types[slot])
        changed = {*self._mended, *self._validated, *(slot for slot, buffers in enumerate(output) if buffers[5])}
        for slot in changed.difference(self._ignored):
            array, rule, odd = arrays[slot], rules[slot], output[slot][5]
            # The parser's NULLs in a NOT NULL column are keys that may be absent, and odd values.
            absent = None if rule.column.nullable else ~is_valid(array)
            if array.null_count < len(array):
                array, reasons = self._checked(slot, array, tally)
                refused.update(reasons)
            if odd:
                array, rows = with_odd_values(array, odd, rule, remedies[slot], tally)
                refused.update(rows)
            if absent is not None and array.null_count:
                absent[np.frombuffer(odd[0] if odd else b"", np.int32)] = False
                refused.update(np.flatnonzero(~(is_valid(array) | absent)).tolist())
            arrays[slot] = array
        for column, spec, buffers in zip(self._columns, self._specs, output, strict=True):
            if buffers[1] and spec[0] not in TEXTS:
                tally.changes["rounded", column.name] += buffers[1]
            if any(buffers[6]):
                tally.changes.update({(k, column.name): n for k, n in zip(DATE_CHANGES, buffers[6], strict=True) if n})
        return sorted(refused), changed

    def _checked(self, slot: int, array: pa.Array, tally: Tally) -> tuple[pa.Array, dict[int, str]]:
        """Applies the remedies and the validator to the parser's values. Also returns the refused rows."""
        rule = self._converter.rules[slot]
        if slot in self._mended:
            array = self._converter.remedies[slot].of_text(array, tally)
            is_short = np.diff(spans(array)[0]).max(initial=0) <= self._mended[slot]
            if not (is_short or (isinstance(rule, TextRule) and rule.fits(array))):
                result = rule.convert(array.to_pylist(), {str})
                rule.move_counts(tally.changes, tally.spellings)
                return result
        return (
            rule.validate(array) if isinstance(rule, ValidatedRule) and array.null_count < len(array) else (array, {})
        )

    def _refusals(self, data: memoryview, positions: Numbers, first: int) -> list[Refusal]:
        """Has the Python lane word the refusals of these records. Their other counts have been taken already."""
        ends, apart = [0, *record_ends(data).tolist()], Tally()
        records = [(index, ends[index], ends[index + 1]) for index in (positions - first).tolist()]
        for _ in self._unsure(data, records, first, apart):
            pass
        return apart.refusals

    def _unsure(
        self, data: memoryview, unsure: list["_native.Unsure"], first: int, tally: Tally
    ) -> Iterator[pa.RecordBatch]:
        for _, group in groupby(unsure, lambda record: record[1] // _UNSURE_BYTES):
            records = list(group)
            text = b",".join(bytes(data[start:end]).lstrip(SPACE + b",") for _, start, end in records)
            yield from self.piece(text, np.array([first + index for index, _, _ in records]), tally)

    def _column_of(self, tally: Tally, quoted: bytes) -> int:
        if (slot := self._matched.get(quoted)) is not None:
            tally.matched.add(self._columns[slot].name)
            return slot
        try:
            slot = self._converter.slot_of(orjson.loads(quoted), tally)
        except orjson.JSONDecodeError:
            return _UNSURE
        if slot is not None and len(self._matched) < 2 * len(self._columns):
            self._matched[quoted] = slot
        return _IGNORED if slot is None else slot
