"""Arrow batches as rows for `executemany`, where a driver has no bulk copy."""

import pickle
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import pyarrow as pa

from loader.catalog import Column, SqlType
from loader.columns import MINUTE, SECOND


def encode(batch: pa.RecordBatch, columns: Sequence[Column]) -> bytes:
    values = [
        [None if value is None else _bound(value, column.type) for value in batch.column(column.name).to_pylist()]
        for column in columns
    ]
    return pickle.dumps(list(zip(*values, strict=True)))


def _clock(ticks: int, scale: int) -> str:
    seconds, fraction = divmod(ticks, SECOND)
    return f"{(datetime.min + timedelta(seconds=seconds)).isoformat()}.{fraction:07}"[: 20 + scale].rstrip(".")


def _bound(value: Any, kind: SqlType) -> Any:
    """Bound as themselves, times would stop at microseconds and decimals at 28 digits, so they go as text."""
    if kind.family == "decimal":
        return f"{value:f}"
    if kind.family == "uuid":
        return str(UUID(bytes=value))
    if kind.family == "date":
        return value.isoformat()
    if kind.family == "time":
        return _clock(value, kind.scale)[11:]
    if kind.family == "datetime":
        return _clock(value, kind.scale)
    if kind.family == "datetimeoffset":
        hours, minutes = divmod(abs(value["offset"]), 60)
        zone = f"{'-' if value['offset'] < 0 else '+'}{hours:02}:{minutes:02}"
        return _clock(value["utc"] + value["offset"] * MINUTE, kind.scale) + zone
    return value
