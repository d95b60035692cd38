"""Our batches in the Arrow types that DuckDB reads."""

import pyarrow as pa

from loader.columns import to_ipc
from loader.contracts import Stage
from loader.natural import natural


def encode(batch: pa.RecordBatch, stage: Stage) -> pa.Buffer:
    arrays = [natural(batch.column(column.name), column.type) for column in stage.columns]
    return to_ipc(pa.RecordBatch.from_arrays(arrays, stage.column_names))
