"""Holds the orphans that are taken out of a stage. Their keys wait on the server, and their refusals in a file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from loader.catalog import Catalog, ForeignKey
from loader.contracts import POSITION, Refusal, Staged
from loader.contracts.refusals import RefusalSpool
from loader.destinations.sql import future_rows
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.parentless import refusals_at
from loader.errors import DataError


class RejectedRows:
    def __init__(self, db: Connection, staged: Staged, tables: Catalog, scratch: Path) -> None:
        self._db, self._staged, self._position = db, staged, db.quote(POSITION)
        self._name = replace(staged.stage.name, name=f"{staged.stage.name.name}_rejected")
        self._table, self._stage = db.relation(self._name), db.relation(staged.stage.name)
        self._keys: list[ForeignKey] = []  # For each round that took rows, this has the key that they broke.
        self._unreported = RefusalSpool(scratch / self._name.name)
        self.count = 0
        table = staged.table
        keys = [key for child in tables for key in child.foreign_keys if key.parent == table.name]
        wanted = {name.lower() for key in keys for name in key.parent_columns or table.primary_key} | {POSITION}
        self._columns = db.names((name for name in staged.stage.column_names if name.lower() in wanted), "s")
        db.copy_into(self._name, f"(SELECT {self._columns}, 0 AS __round FROM {self._stage} AS s WHERE 1 = 0) AS e")

    def take(self, positions: str, key: ForeignKey) -> int:
        """Moves the rows at these positions out of the stage, and returns how many there were."""
        db, number = self._db, len(self._keys)
        orphans = f"FROM {self._stage} AS s WHERE s.{self._position} IN ({positions})"
        if count := db.execute(f"INSERT INTO {self._table} SELECT {self._columns}, {number} {orphans}"):
            self._keys.append(key)
            self.count += count
            taken = f"SELECT {self._position} FROM {self._table} WHERE __round = {number}"
            refusals = refusals_at(db, self._staged, taken, key.parent, key.columns)
            if self.count > self._staged.most_refused:
                raise self._too_many(next(refusals), key)
            self._unreported.merge(refusals)
            db.execute(f"DELETE FROM {self._stage} WHERE {self._position} IN ({taken})")
        return count

    def rows(self, columns: Sequence[str]) -> str | None:
        """These columns of the rows taken so far. A foreign key must refer to them."""
        stage = replace(self._staged.stage, name=self._name)
        return future_rows.staged_rows(self._db, replace(self._staged, stage=stage), columns) if self.count else None

    def report(self, refusals: RefusalSpool) -> None:
        """Adds a refusal for each row that was taken since the last call."""
        refusals.merge(self._counted())
        self._unreported.clear()

    def drop(self) -> None:
        self._db.execute(f"DROP TABLE {self._table}")

    def _counted(self) -> Iterator[Refusal]:
        staged = self._staged
        for refusal in self._unreported:
            staged.refused_records.add(refusal.index)
            if len(staged.refused_records) > staged.most_refused:
                broken = (key for key in self._keys if refusal.column == ", ".join(key.columns))
                raise self._too_many(refusal, next(broken, self._keys[-1]))
            yield refusal

    def _too_many(self, example: Refusal, key: ForeignKey) -> DataError:
        cannot_clear = f'orphans = "null" cannot clear {key}, and ' if self._staged.options.orphans == "null" else ""
        return DataError(
            f"{self._staged.record(example.index)}, {example}. There are too many orphans: {cannot_clear}"
            "rejecting them would refuse more rows than max_rejects allows. Mend the files, or raise max_rejects"
        )
