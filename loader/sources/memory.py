"""Rows that the caller already holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from loader.catalog import MAX, Column, SqlType
from loader.contracts import Chunk, ReadLimits
from loader.errors import ConfigError
from loader.sources import records

_TYPES = {
    bool: SqlType("bit"),
    int: SqlType("bigint"),
    float: SqlType("float"),
    datetime: SqlType.of("datetime2"),
    date: SqlType("date"),
    time: SqlType.of("time"),
    UUID: SqlType("uniqueidentifier"),
    bytes: SqlType("varbinary", MAX),
}
_BYTES_A_ROW = 50  # as if compressed


def _type_of(values: list[Any]) -> SqlType:
    kinds = {next((kind for kind in (*_TYPES, Decimal) if isinstance(value, kind)), str) for value in values}
    if kinds == {int, float} and any(isinstance(value, int) and abs(value) > 2**53 for value in values):
        return _type_of([Decimal(str(value)) for value in values])  # a float would round it
    if Decimal in kinds and kinds <= {int, Decimal}:
        places = max(-int(Decimal(value).as_tuple().exponent) if Decimal(value).is_finite() else 0 for value in values)
        return SqlType.of("decimal", 38, min(max(places, 0), 38))
    if kinds == {datetime} and any(value.tzinfo for value in values):
        return SqlType.of("datetimeoffset")
    kinds = {float} if kinds == {int, float} else kinds
    return _TYPES[kinds.pop()] if len(kinds) == 1 and str not in kinds else SqlType("nvarchar", MAX)


class MemorySource:
    """`rows` are mappings, or anything with `to_pylist`, such as an Arrow table. They are copied to the reader."""

    name = "Memory"

    def __init__(self, rows: Iterable[Mapping[str, Any]] | Any, columns: str | Sequence[Column] = ()) -> None:
        self.rows: list[Mapping[str, Any]] = rows.to_pylist() if hasattr(rows, "to_pylist") else list(rows)
        self.columns = columns
        if not all(isinstance(row, Mapping) for row in self.rows):
            raise ConfigError("MemorySource takes rows as dictionaries, such as [{'Id': 1}].")

    def infer_columns(self) -> list[Column]:
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [Column(name, _type_of([row[name] for row in self.rows if row.get(name) is not None])) for name in names]

    def size(self) -> int:
        return len(self.rows) * _BYTES_A_ROW

    def chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        return records.chunks_of(self.rows, limits)
