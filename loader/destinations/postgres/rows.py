"""Encodes Arrow batches as the CSV that COPY reads. Text is always quoted, so an empty field means only NULL."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from loader.batches.columns import assemble, spans
from loader.batches.standard import to_standard
from loader.catalog import SqlType
from loader.contracts import Stage

_OPTIONS = pyarrow.csv.WriteOptions(include_header=False, batch_size=2**16)


def printable(array: pa.Array, kind: SqlType) -> pa.Array:
    if kind.family in ("binary", "uuid"):
        offsets, data = spans(array.cast(pa.binary()))
        digits = assemble(pa.string(), array, offsets * 2, data.data.hex().encode())
        return digits if kind.family == "uuid" else pc.binary_replace_slice(digits, 0, 0, "\\x")
    array = to_standard(array, kind)
    return array.view(pa.timestamp("us")) if kind.family == "datetimeoffset" else array  # The writer uses UTC.


def encode(batch: pa.RecordBatch, stage: Stage) -> pa.Buffer:
    arrays = [printable(batch.column(column.name), column.type) for column in stage.columns]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(arrays, stage.column_names), sink, _OPTIONS)
    return sink.getvalue()
