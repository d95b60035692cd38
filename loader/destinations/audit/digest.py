"""Digests of columns that do not depend on the order of their rows: sums of each value's hash."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from loader.catalog import SqlType
from loader.columns import Numbers, field_of, is_valid, slots
from loader.contracts import POSITION, Stage

# Digests of whole rows, which notice values that have changed places. A column cannot have these names.
ROW, ROW_AS_REQUIRED = "\0row", "\0row without the columns that a database may fill"


def _mixed(words: Numbers) -> Numbers:
    """One to one, and a change in any bit changes about half of them."""
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        words = (words ^ (words >> np.uint64(32))) * np.uint64(multiplier) + np.uint64(1)
    return np.asarray(words ^ (words >> np.uint64(29)))


def _words(array: pa.Array, kind: SqlType, loses: frozenset[str]) -> list[Numbers]:
    if kind.name == "xml" and "xml spelling" in loses:
        return []
    if kind.family in ("text", "binary"):
        if kind.name in ("char", "nchar"):  # padded by some targets only
            array = pc.ascii_rtrim(array, " ")
        values = array.view(pa.binary()).fill_null(b"").to_numpy(zero_copy_only=False)
        return [np.fromiter(map(xxh3_64_intdigest, values), np.uint64, len(array))]
    if kind.family == "datetimeoffset":
        offsets = [] if "offset" in loses else [slots(field_of(array, "offset"), np.uint16)]
        return _words(field_of(array, "utc"), SqlType("datetime2"), loses) + offsets
    if kind.family in ("time", "datetime"):
        return [slots(array, np.uint64) // np.uint64(10 if "seventh digit" in loses else 1)]
    if kind.family == "bit":
        array = array.cast(pa.uint8())
    width = array.type.byte_width
    return list(slots(array, np.uint64, 2).T) if width == 16 else [slots(array, f"u{width}")]


def digest(batch: pa.RecordBatch, stage: Stage, loses: frozenset[str]) -> bytes:
    sums = {}
    row = required = np.zeros(len(batch), np.uint64)
    for column in stage.columns:
        if column.name != POSITION:
            array, hashes = batch.column(column.name), np.ones(len(batch), np.uint64)
            for words in _words(array, column.type, loses):
                hashes = _mixed(hashes + words)
            hashes[~is_valid(array)] = 0
            sums[column.name] = int(hashes.sum())
            row, required = _mixed(row + hashes), required if column.optional else _mixed(required + hashes)
    return pickle.dumps({**sums, ROW: int(row.sum()), ROW_AS_REQUIRED: int(required.sum())})
