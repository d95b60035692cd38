"""A source for a pandas or polars frame, or anything else that has Arrow's stream interface."""

import os
import re
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from loader.batches.sizes import cuts, row_bytes
from loader.catalog import MAX, Column, SqlType
from loader.contracts import Chunk, ReadLimits, check_distinct
from loader.errors import ConfigError, DataError, explain
from loader.sources import arrow
from loader.sources.union import Transformable

_BATCH_BYTES = 2**21
_MEASURED_ROWS = 2**18  # at a time, since their sizes take memory too
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # pandas adds it to a frame that has been filtered or sorted.
_SQL_NAMES = {
    "bool": "bit",
    "uint8": "tinyint",
    "int8": "smallint",
    "int16": "smallint",
    "uint16": "int",
    "int32": "int",
    "uint32": "bigint",
    "int64": "bigint",
    "halffloat": "real",
    "float": "real",
    "double": "float",
    "date32": "date",
    "date64": "date",
    "time32": "time",
    "time64": "time",
    "timestamp": "datetime2",
    "extension<arrow.uuid>": "uniqueidentifier",
}
# Each of these is read a column at a time, and slices into parts that hold only their own rows.
_PLAINER = {
    **dict.fromkeys(["large_string", "string_view"], pa.string()),
    **dict.fromkeys(["large_binary", "binary_view"], pa.binary()),
    "int8": pa.int16(),
    "uint16": pa.int32(),
    "uint32": pa.int64(),
    "halffloat": pa.float32(),
}


def sql_type(kind: pa.DataType) -> SqlType:
    if pa.types.is_dictionary(kind):
        return sql_type(kind.value_type)
    if kind == pa.uint64():
        return SqlType.of("decimal", 20, 0)
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= 38:
        return SqlType.of("decimal", kind.precision, kind.scale)
    if pa.types.is_timestamp(kind) and kind.tz:
        return SqlType.of("datetimeoffset")
    if "binary" in (family := str(kind).partition("[")[0]) and not pa.types.is_nested(kind):
        return SqlType("varbinary", MAX)
    return SqlType.of(_SQL_NAMES[family]) if family in _SQL_NAMES else SqlType("nvarchar", MAX)


def plain(array: pa.Array) -> pa.Array:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return plain(array.dictionary).take(array.indices)
    if pa.types.is_timestamp(kind) and kind.tz not in (None, "UTC"):
        return array.cast(pa.string())  # This keeps the local time and its offset, as a file would.
    return array.cast(_PLAINER[str(kind)]) if str(kind) in _PLAINER else array


def fields_of(schema: pa.Schema) -> list[pa.Field]:
    check_distinct(schema.names)
    return [field for field in schema if not _UNNAMED_INDEX.fullmatch(field.name)]


def _parts(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(batch), _MEASURED_ROWS):
        rows = batch.slice(start, _MEASURED_ROWS)
        yield from (rows[cut] for cut in cuts(row_bytes(rows), _BATCH_BYTES))


class ArrowSource(Transformable):
    """A stream can be read only once, and may be larger than memory, so its rows are copied to a temporary file."""

    name = "Arrow"

    def __init__(self, frame: Any, columns: str | Sequence[Column] = (), *, transforms: Sequence[Any] = ()) -> None:
        self.columns, self.transforms = columns, transforms
        if not hasattr(frame, "__arrow_c_stream__"):
            raise ConfigError("ArrowSource takes a data frame, or another object with Arrow's stream interface.")
        descriptor, name = tempfile.mkstemp(".arrows", "loader-frame-")
        os.close(descriptor)
        self._file = Path(name)
        weakref.finalize(self, self._file.unlink, missing_ok=True)
        try:
            self._inferred = self._copy(pa.RecordBatchReader.from_stream(frame))
        except (pa.ArrowException, DataError, ValueError, OSError) as error:
            raise ConfigError(f"ArrowSource cannot read the frame: {explain(error)}.") from error

    def _copy(self, stream: pa.RecordBatchReader) -> list[Column]:
        fields = fields_of(stream.schema)
        with self._file.open("wb") as file:
            for batch in stream:
                for part in _parts(batch):
                    copy = pa.record_batch({field.name: plain(part.column(field.name)) for field in fields})
                    file.write(b"" if file.tell() else copy.schema.serialize())
                    file.write(copy.serialize())
        return [Column(field.name, sql_type(field.type)) for field in fields]

    def infer_columns(self) -> list[Column]:
        return self._inferred

    def size(self) -> int:
        return self._file.stat().st_size

    def chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        if self.size():
            with pa.OSFile(str(self._file)) as file:
                yield from arrow.chunks_of(pa.ipc.open_stream(file), limits)
