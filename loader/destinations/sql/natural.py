"""Our Arrow columns in the types that other Arrow readers expect. Times lose their seventh digit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loader.catalog import SqlType
from loader.columns import UNIX_TICKS, assemble, slots
from loader.contracts import Stage


def natural(array: pa.Array, sql_type: SqlType) -> pa.Array:
    if sql_type.family == "time":
        return assemble(pa.time64("us"), array, slots(array, np.int64) // 10)
    if sql_type.family in ("datetime", "datetimeoffset"):
        zone = "UTC" if sql_type.family == "datetimeoffset" else None
        ticks = pc.struct_field(array, "utc") if zone else array
        return assemble(pa.timestamp("us", zone), ticks, (slots(ticks, np.int64) - UNIX_TICKS) // 10)
    if sql_type.family == "uuid":
        return pa.ExtensionArray.from_storage(pa.uuid(), array)
    return array


def natural_batch(batch: pa.RecordBatch, stage: Stage) -> pa.RecordBatch:
    arrays = [natural(batch.column(column.name), column.type) for column in stage.columns]
    return pa.RecordBatch.from_arrays(arrays, stage.column_names)
