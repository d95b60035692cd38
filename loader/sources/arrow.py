"""Turns standard Arrow batches into chunks, and decodes those chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from loader.batches.columns import from_ipc, slices, to_ipc
from loader.batches.jsontext import as_json
from loader.batches.standard import plain_values
from loader.catalog import Column
from loader.catalog.matching import KeyMatcher
from loader.coercion.arrays import ArrayConverter, TypedArray
from loader.coercion.remedies import Remedies, note_markers, watches_markers
from loader.contracts import Bytes, Chunk, Decoder, ReadLimits, Tally, check_distinct
from loader.sources.fastlane.arrays import CompiledColumn


@dataclass(frozen=True)
class ArrowFormat:
    def decoder(self, columns: Sequence[Column]) -> Decoder:
        return _ArrowDecoder(columns)


class _ArrowDecoder:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._converter = ArrayConverter(columns, (column.name for column in columns))
        self._matcher = KeyMatcher(columns)
        self._remedies = {column.name: Remedies(column) for column in columns}
        self._watched = list(filter(watches_markers, columns))
        self._compiled = {column.name: CompiledColumn(column) for column in columns if CompiledColumn.takes(column)}

    def decode(self, data: Bytes, first: int, tally: Tally) -> Iterator[pa.RecordBatch]:
        batch = from_ipc(data)
        columns, arrays = self._matcher.named(batch.schema.names), dict[str, TypedArray | list[Any]]()
        for name, array in zip(batch.schema.names, batch.columns, strict=True):
            if not (column := columns.get(name)):
                tally.ignored.add(name)
                continue
            tally.matched.add(column.name)
            if column.rules.ignore:
                self._remedies[column.name].count_ignored(array, tally)
            else:
                arrays[column.name.lower()] = self._parsed(self._mended(array, column, tally), column, tally)
        tally.records += len(batch)
        converted = self._converter.batch(arrays, np.arange(first, first + len(batch)), tally)
        for column in self._watched:
            note_markers(column, converted.column(column.name), tally)
        yield converted

    def _parsed(self, given: TypedArray | list[Any], column: Column, tally: Tally) -> TypedArray | list[Any]:
        if isinstance(given, list) or column.name not in self._compiled:
            return given
        array = self._compiled[column.name].convert(given[0], tally)
        return given if array is None else (array, column.type)

    def _mended(self, array: pa.Array, column: Column, tally: Tally) -> TypedArray | list[Any]:
        remedies, kind = self._remedies[column.name], array.type
        holds_no_text = pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_binary(kind)
        if not remedies or (holds_no_text and not remedies.may_mark(kind)):
            return array, None
        if remedies.reads_as_text(array):
            return remedies.of_text(array, tally), None
        values = plain_values(array)
        mended = remedies.of_values(values, tally)
        if holds_no_text:  # It keeps its own type, since a date is not text for date_format to read.
            return array.take(pa.array(np.arange(len(array)), mask=np.array([v is None for v in mended], bool))), None
        return (pa.array(mended, kind), None) if pa.types.is_string(kind) and column.name in self._compiled else mended

    def originals(self, data: Bytes, indexes: Sequence[int]) -> list[bytes]:
        batch = from_ipc(data).take(list(indexes))
        rows = zip(*map(plain_values, batch.columns), strict=True)
        return [as_json(dict(zip(batch.schema.names, row, strict=True))) for row in rows]


def chunks_of(batches: Iterable[pa.RecordBatch], limits: ReadLimits) -> Iterator[Chunk]:
    done = 0
    for batch in batches:
        check_distinct(batch.schema.names)
        for part in slices(batch, limits.chunk_bytes):
            yield Chunk(ArrowFormat(), memoryview(to_ipc(part)), done := done + part.nbytes)
