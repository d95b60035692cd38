"""Batches as users' functions see them: dictionaries of Python values, or ordinary Arrow."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta, timezone
from typing import Any
from uuid import UUID

import pyarrow as pa

from loader.catalog import Column, SqlType
from loader.columns import MINUTE
from loader.natural import natural

Row = dict[str, Any]


def _with_seventh(text: str, seventh: int) -> str:
    end = text.index(".") + 7
    return f"{text[:end]}{seventh}{text[end:]}"


class PreciseDateTime(datetime):
    """Carries the seventh digit of its second, so a value that a function only passes on is stored whole."""

    seventh = 0

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        if self.seventh and timespec == "auto":
            return _with_seventh(super().isoformat(sep, "microseconds"), self.seventh)
        return super().isoformat(sep, timespec)


class PreciseTime(time):
    seventh = 0

    def isoformat(self, timespec: str = "auto") -> str:
        if self.seventh and timespec == "auto":
            return _with_seventh(super().isoformat("microseconds"), self.seventh)
        return super().isoformat(timespec)


def _moment(value: Any, family: str) -> datetime | time:
    ticks = value["utc"] + value["offset"] * MINUTE if family == "datetimeoffset" else value
    microseconds, seventh = divmod(ticks, 10)
    moment = datetime.min + timedelta(microseconds=microseconds)
    if family == "datetimeoffset":
        moment = moment.replace(tzinfo=timezone(timedelta(minutes=value["offset"])))
    if not seventh:
        return moment.time() if family == "time" else moment
    precise: PreciseTime | PreciseDateTime
    if family == "time":
        precise = PreciseTime(moment.hour, moment.minute, moment.second, moment.microsecond)
    else:
        precise = PreciseDateTime.combine(moment, moment.timetz())
    precise.seventh = seventh
    return precise


def python_values(array: pa.Array, kind: SqlType) -> list[Any]:
    values: list[Any] = array.to_pylist()
    if kind.family in ("time", "datetime", "datetimeoffset"):
        return [None if value is None else _moment(value, kind.family) for value in values]
    return [value and UUID(bytes=value) for value in values] if kind.family == "uuid" else values


def rows_of(batch: pa.RecordBatch, columns: Sequence[Column], prefix: str = "") -> list[Row]:
    names = [column.name for column in columns]
    values = [python_values(batch.column(prefix + column.name), column.type) for column in columns]
    return [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)] or [{} for _ in range(len(batch))]


def natural_batch(batch: pa.RecordBatch, columns: Sequence[Column]) -> pa.RecordBatch:
    arrays = [natural(batch.column(column.name), column.type) for column in columns]
    return pa.RecordBatch.from_arrays(arrays, [column.name for column in columns])
