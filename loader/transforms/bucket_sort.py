"""Sorts rows that are too wide for DuckDB to sort in its memory. Only their keys go through it.

DuckDB finds where each row starts in the sorted output. The rows are dealt by that into files that each fit in memory.
"""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from loader.batches import spool
from loader.batches.columns import int64_array, slots
from loader.batches.sizes import cuts, joined, row_bytes
from loader.contracts import POSITION, Spool
from loader.transforms.engine import Engine

_BYTES, _END = "__bytes", "__end"


def ends_in_order(db: Engine, rows: Spool, keys: Sequence[str], order: str) -> Iterator[pa.RecordBatch]:
    """For each row, in the order of the source, how many bytes of the sorted rows end with it."""
    stream, names = spool.batches(rows), [*dict.fromkeys(keys), POSITION]
    schema = pa.schema([*map(stream.schema.field, names), (_BYTES, pa.int64())])
    narrow = (
        pa.record_batch([*map(batch.column, names), int64_array(row_bytes(batch))], schema=schema) for batch in stream
    )
    end = f"CAST(SUM({_BYTES}) OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING) AS bigint)"
    return db.query(f"SELECT {end} FROM t ORDER BY {POSITION}", t=pa.RecordBatchReader.from_batches(schema, narrow))


def deal(rows: Spool, ends: Iterator[pa.RecordBatch], folder: Path, bucket_bytes: int) -> None:
    ahead = np.empty(0, np.int64)
    for batch in joined(spool.ordered_batches(rows), bucket_bytes // 2):
        parts, count = [ahead], len(ahead)
        while count < len(batch):
            parts.append(slots(next(ends).column(0), np.int64))
            count += len(parts[-1])
        own, ahead = np.split(np.concatenate(parts), [len(batch)])
        marked, places = batch.append_column(_END, int64_array(own)), np.argsort(own)
        buckets, starts = np.unique(own[places] // bucket_bytes, return_index=True)
        for bucket, chosen in zip(buckets, np.split(places, starts[1:]), strict=True):
            spool.append(folder / str(bucket), marked.take(int64_array(chosen)))


def collect(folder: Path, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Yields these columns of the rows that were dealt, in their order."""
    for bucket in sorted(folder.iterdir(), key=lambda path: int(path.name)):
        batch = pa.concat_batches(list(spool.batches(Spool(bucket, ()))))
        shutil.rmtree(bucket, ignore_errors=True)
        places = np.argsort(slots(batch.column(_END), np.int64))
        for cut in cuts(row_bytes(batch)[places]):
            yield batch.select(names).take(int64_array(places[cut]))
