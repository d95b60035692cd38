"""Reads a Parquet file's schema and rows through Arrow, a page of each column at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from loader.batches.columns import slots, spans
from loader.batches.sizes import BATCH_BYTES, joined
from loader.catalog import Column
from loader.contracts import MB, Chunk, ReadLimits
from loader.errors import DataError
from loader.sources import arrow, frames

_MOST_ROWS = 2**13
# The footer gives only the average size of a row. A column that is larger than this may hide a run of long ones.
_SAFE_COLUMN_BYTES, _CAUTIOUS_ROWS = 16 * MB, 256
_BUFFER_BYTES = 2**16  # Without a buffer, Arrow reads a row group's whole column at once.
_PAGE_BYTES = 3 * MB  # a dictionary and a page of the usual 1 MB each, and the page before it is decompressed


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):  # The file is not at fault.
            raise
        raise DataError(f"the file is cut off, damaged or not Parquet ({str(error).strip().rstrip('.')})") from error


def _open(file: IO[bytes], **options: Any) -> Any:
    return pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True, **options)


def _column_chunks(group: Any) -> list[Any]:
    return [group.column(number) for number in range(group.num_columns)]


def columns_of(file: IO[bytes]) -> list[Column]:
    with _explaining():
        return [Column(field.name, frames.sql_type(field.type)) for field in frames.fields_of(_open(file).schema_arrow)]


def page_bytes(file: IO[bytes]) -> int:
    """The memory that the open pages of the largest row group take."""
    with _explaining():
        footer = _open(file).metadata
        groups = map(footer.row_group, range(footer.num_row_groups))
        largest = max(groups, key=lambda group: group.total_byte_size, default=None)
        return (
            sum(min(2 * one.total_uncompressed_size, _PAGE_BYTES) for one in _column_chunks(largest)) if largest else 0
        )


def _batch_rows(file: IO[bytes], parquet: Any, number: int) -> int:
    """A value in a dictionary is stored once however often it occurs, so each row is taken to have the longest."""
    group = parquet.metadata.row_group(number)
    row_bytes = group.total_byte_size // max(1, group.num_rows) + 8 * group.num_columns
    most = _MOST_ROWS
    for one in _column_chunks(group):
        name = one.path_in_schema
        is_variable = one.physical_type == "BYTE_ARRAY" or name not in parquet.schema_arrow.names
        if is_variable and one.total_uncompressed_size > _SAFE_COLUMN_BYTES:
            most = _CAUTIOUS_ROWS
        is_coded = one.physical_type == "BYTE_ARRAY" and any("DICTIONARY" in kind for kind in one.encodings)
        if is_coded and name in parquet.schema_arrow.names:
            coded = _open(file, metadata=parquet.metadata, read_dictionary=[name])
            first = next(coded.iter_batches(1, [number], [name], use_threads=False), None)
            if first and pa.types.is_dictionary(first.column(0).type) and len(words := first.column(0).dictionary):
                row_bytes += int(np.diff(spans(frames.plain(words))[0]).max())
    return int(max(1, min(most, BATCH_BYTES // max(1, row_bytes))))


def _from_int96(nanoseconds: pa.Array, microseconds: pa.Array) -> pa.Array:
    """Spark's old timestamps have nanoseconds and any year. Arrow reads either, and wraps a far year around."""
    rest = slots(nanoseconds, np.int64) - slots(microseconds, np.int64) * 1000  # Both wrap alike.
    if not rest.any():
        return microseconds
    texts = microseconds.cast(pa.timestamp("us")).cast(pa.string()).to_pylist()
    zone = "Z" if microseconds.type.tz else ""
    return pa.array(
        [text and f"{text}{digits:03}{zone}" for text, digits in zip(texts, rest, strict=True)], pa.string()
    )


def _plain(array: pa.Array) -> pa.Array:
    """Microseconds are converted a column at a time. Any other unit goes through text, which keeps all its digits."""
    kind = array.type
    with suppress(pa.ArrowInvalid):  # The cast would lose something.
        if pa.types.is_timestamp(kind) and kind.tz in (None, "UTC"):
            return array.cast(pa.timestamp("us", kind.tz))
    return frames.plain(array)


def _batches(file: IO[bytes], parquet: Any, number: int) -> Iterator[pa.RecordBatch]:
    names, rows = [field.name for field in frames.fields_of(parquet.schema_arrow)], _batch_rows(file, parquet, number)
    stored = _column_chunks(parquet.metadata.row_group(number))
    old = [one.path_in_schema for one in stored if one.physical_type == "INT96" and one.path_in_schema in names]
    again = _open(file, metadata=parquet.metadata, coerce_int96_timestamp_unit="us")
    coarse = again.iter_batches(rows, [number], old, use_threads=False)
    batches = parquet.iter_batches(rows, [number], use_threads=False)
    is_plain = not old and not any(pa.types.is_dictionary(kind) for kind in parquet.schema_arrow.types)
    for batch in joined(batches, MB) if is_plain else batches:
        batch.validate(full=True)  # Arrow takes it on trust that text is UTF-8.
        arrays, times = {name: batch.column(name) for name in names}, next(coarse) if old else {}
        arrays |= {name: _from_int96(arrays[name], times[name]) for name in old}
        yield pa.record_batch({name: _plain(array) for name, array in arrays.items()})


def chunks_of(file: IO[bytes], limits: ReadLimits) -> Iterator[Chunk]:
    size, done = file.seek(0, os.SEEK_END), 0
    with _explaining():
        footer = (parquet := _open(file)).metadata
        for number in range(footer.num_row_groups):
            for batch in _batches(file, parquet, number) if footer.row_group(number).num_rows else ():
                done += len(batch)
                for chunk in arrow.chunks_of([batch], limits):
                    yield replace(chunk, progress=size * done // max(done, footer.num_rows))
        if done != footer.num_rows:
            raise DataError(f"the file is damaged: its footer counts {footer.num_rows:,} rows, and it has {done:,}")
