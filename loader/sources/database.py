"""A source that streams a table or a query from a live database."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from loader.catalog import Column, TableName
from loader.contracts import MB, Chunk, Readable, ReadLimits, check_distinct
from loader.contracts.blocks import BatchReadable, BlockReadable
from loader.errors import ConfigError
from loader.sources.union import Transformable


@dataclass(frozen=True)
class DatabaseSource(Transformable):
    database: Readable
    table: str | TableName | None = None
    query: str | None = None
    columns: str | Sequence[Column] = ()
    transforms: Sequence[Any] = field(default=(), repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.database, Readable):
            raise ConfigError("A database source reads an object such as DuckDB(path) or SqlServer(target).")
        if bool(self.table) == bool(self.query):
            raise ConfigError("A database source takes either a table or a query.")

    @property
    def name(self) -> str:
        return f"{self.database.name}:{self.table or 'query'}"

    def size(self) -> int:
        """The real size is unknown. This guess is large enough for the run to use all its workers."""
        return 64 * MB

    def memory(self) -> int:
        return self.database.read_bytes

    @property
    def table_name(self) -> TableName | None:
        return TableName.parse(self.table) if self.table and isinstance(self.table, str) else self.table or None

    def python_records(self) -> Iterator[Any]:
        return self.database.read(self.table_name or str(self.query))

    def chunks(self, limits: ReadLimits) -> Iterator[Chunk]:
        if isinstance(self.database, BlockReadable):
            from loader.sources import driver_blocks

            parts = self.database.read_blocks(self.table_name or str(self.query), limits)
            yield from driver_blocks.chunks_of(parts, limits)
            return
        if isinstance(self.database, BatchReadable):
            rows = self.database.read_batches(self.table_name or str(self.query), limits)
        else:
            rows = self.python_records()
        if (first := next(rows, None)) is None:
            return
        if isinstance(first, Mapping):
            from loader.sources import records

            check_distinct(first)
            yield from records.chunks_of(chain([first], rows), limits)
        else:
            from loader.sources import arrow

            yield from arrow.chunks_of(chain([first], rows), limits)
