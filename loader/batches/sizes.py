"""Measures rows in bytes, and cuts and joins batches by that. A count of rows bounds nothing, as any may be long."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from loader.batches.columns import Numbers, is_valid, slots

BATCH_BYTES = 2**22  # the size of a batch that a source or a transform makes


def value_bytes(array: pa.Array) -> Numbers:
    """The size of each value. Those of a nested type are all taken to have their average size."""
    kind, count = array.type, len(array)
    if not count:
        return np.zeros(0, np.int64)
    if pa.types.is_dictionary(kind) and len(array.dictionary):
        indices = slots(array.indices, f"u{kind.index_type.byte_width}")
        return np.asarray(value_bytes(array.dictionary)[np.where(is_valid(array), indices, 0)])
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        width = 4 if kind in (pa.string(), pa.binary()) else 8
        offsets = np.frombuffer(array.buffers()[1], f"i{width}", count + 1, array.offset * width)
        return np.diff(offsets).astype(np.int64)
    if kind in (pa.string_view(), pa.binary_view()):
        return np.where(is_valid(array), slots(array, np.int32, 4)[:, 0], 0).astype(np.int64)
    return np.full(count, array.nbytes // count)


def row_bytes(batch: pa.RecordBatch) -> Numbers:
    return sum(map(value_bytes, batch.columns), np.full(len(batch), 4 * batch.num_columns))


def cuts(sizes: Numbers, most_bytes: int = BATCH_BYTES) -> Iterator[slice]:
    """Divides rows of these sizes into runs of at most `most_bytes`. A single row may be larger."""
    ends, start = np.cumsum(sizes), 0
    while start < len(ends):
        stop = max(start + 1, int(ends.searchsorted(ends[start] - sizes[start] + most_bytes, "right")))
        yield slice(start, stop)
        start = stop


def joined(batches: Iterable[pa.RecordBatch], most_bytes: int = BATCH_BYTES) -> Iterator[pa.RecordBatch]:
    """Joins small batches. Where the rows' sizes cannot be known beforehand, they are read a few at a time."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        own = batch.get_total_buffer_size()
        if waiting and size + own > most_bytes:
            yield waiting[0] if len(waiting) == 1 else pa.concat_batches(waiting)
            waiting, size = [], 0
        waiting.append(batch)
        size += own
    if waiting:
        yield waiting[0] if len(waiting) == 1 else pa.concat_batches(waiting)
