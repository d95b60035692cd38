"""A mutable table definition, which later statements may still change."""

from dataclasses import dataclass, field, replace
from typing import Any

from loader.catalog.model import Column, ForeignKey, Index, Table, TableName, find_column


@dataclass
class Draft:
    name: TableName
    columns: dict[str, Column] = field(default_factory=dict)  # in order, by their names in lower case
    indexes: list[Index] = field(default_factory=list)
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    checks: list[tuple[str | None, str]] = field(default_factory=list)
    default_names: dict[str, str] = field(default_factory=dict)  # constraint, in lower case -> column

    def column(self, name: str) -> Column:
        return self.columns.get(name.lower()) or find_column(self.columns.values(), name, str(self.name))

    def has(self, name: str) -> bool:
        return name.lower() in self.columns

    def spell(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Returns these column names in the case in which they were declared."""
        return tuple(self.column(name).name for name in names)

    def change_column(self, column_name: str, **changes: Any) -> None:
        self.columns[column_name.lower()] = replace(self.column(column_name), **changes)
        if "name" in changes:
            self.columns = {column.name.lower(): column for column in self.columns.values()}

    def settle(self) -> None:
        """Checks that keys and indexes name real columns, or raises ConfigError. Makes the primary key NOT NULL.

        The primary key also becomes nonclustered if another index is clustered.
        """
        taken = any(index.clustered and index.kind != "primary key" for index in self.indexes)
        self.indexes = [
            replace(
                index,
                columns=self.spell(index.columns),
                descending=self.spell(index.descending),
                include=self.spell(index.include),
                clustered=index.clustered and not (taken and index.kind == "primary key"),
            )
            for index in self.indexes
        ]
        self.foreign_keys = [replace(key, columns=self.spell(key.columns)) for key in self.foreign_keys]
        for name in self.table().primary_key:
            self.change_column(name, nullable=False)

    def table(self) -> Table:
        columns = tuple(self.columns.values())
        return Table(self.name, columns, tuple(self.indexes), tuple(self.foreign_keys), tuple(self.checks))
