"""Builds the query that reads a stage as its table's rows, with each reference turned into the parent's id."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from loader.catalog import Catalog, TableName
from loader.contracts import POSITION, Outcome, Reference, Refusal, Staged
from loader.destinations.sql import keys
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.parentless import refusals_at, spooled_refusals
from loader.errors import DataError

ROWS = "_loader_rows"


class StagedRows:
    def __init__(self, db: Connection, staged: Staged, pending: Mapping[TableName, Staged], tables: Catalog) -> None:
        """`pending` has this table and those of its group that come after it."""
        self._db, self._staged, self._pending, self._tables = db, staged, pending, tables
        self.stage, self.position = db.relation(staged.stage.name), db.quote(POSITION)
        self._known = {name: f"s.{db.quote(name)}" for name in staged.stage.column_names}
        self.values = {name: db.stored(self._known[name], staged.table.column(name).type) for name in staged.supplied}
        self.source = f"{self.stage} AS s"
        self._aliases: dict[Reference, str] = {}
        self._nulls: dict[Reference, list[str]] = {}
        # These parents are not all in place yet, so such a column is filled once they are.
        self.deferred: list[Reference] = []
        for number, reference in enumerate(staged.options.references):
            alias = self._aliases[reference] = f"r{number}"
            self._nulls[reference] = self._null_parts(reference)
            self.source += f" LEFT JOIN {db.only(reference.parent)} AS {alias} ON {self._match(reference, alias)}"
            self.values[reference.column] = self._known[reference.column] = (
                f"{alias}.{db.quote(reference.parent_column)}"
            )
            if reference.parent in pending or self._deferred_parts(reference):
                self.deferred.append(reference)

    def _part(self, reference: Reference, name: str) -> str:
        """The expression for one part of a reference's key."""
        return f"s.{self._db.quote(name)}" if name in reference.from_source else self._known[name]

    def _given(self, reference: Reference) -> str:
        """The condition that a row gives the reference, which is so unless every part of its key is NULL."""
        return f"({' OR '.join(f'{self._part(reference, ours)} IS NOT NULL' for _, ours in reference.match)})"

    def _null_parts(self, reference: Reference) -> list[str]:
        """The parent's columns for which some row gives NULL, as part of a key that it does give."""
        return [
            theirs
            for theirs, ours in (reference.match if len(reference.match) > 1 else ())
            if self._db.count(f"{self.source} WHERE {self._part(reference, ours)} IS NULL AND {self._given(reference)}")
        ]

    def _deferred_parts(self, reference: Reference) -> list[Reference]:
        """The deferred references whose results are part of this one's key."""
        parts = reference.matched_columns
        return [other for other in self.deferred if other != reference and other.column in parts]

    def _complete(self, reference: Reference) -> list[str]:
        """The conditions that all parts are resolved. An unresolved part is NULL, and must not match a NULL."""
        return [f"NOT {self.unresolved(other)}" for other in self._deferred_parts(reference)]

    def _match(self, reference: Reference, alias: str) -> str:
        db, parent, nulls = self._db, self._tables.tables[reference.parent], self._nulls[reference]
        terms = [
            db.same(
                f"{alias}.{db.quote(theirs)}", self._part(reference, ours), parent.column(theirs).type, theirs in nulls
            )
            for theirs, ours in reference.match
        ]
        return " AND ".join([*terms, self._given(reference), *self._complete(reference)] if nulls else terms)

    def unresolved(self, reference: Reference) -> str:
        missing = (f"{self._aliases[reference]}.{self._db.quote(theirs)} IS NULL" for theirs, _ in reference.match)
        return f"({' AND '.join([self._given(reference), *missing])})"

    @property
    def relation(self) -> str:
        selected = [f"{value} AS {self._db.quote(name)}" for name, value in self.values.items()]
        unresolved = " OR ".join(map(self.unresolved, self.deferred)) or "1 = 0"
        selected += [f"s.{self.position}", f"CASE WHEN {unresolved} THEN 1 ELSE 0 END AS __pending"]
        return f"(SELECT {', '.join(selected)} FROM {self.source}) AS {ROWS}"

    def is_cleared(self, reference: Reference) -> bool:
        """Whether a row whose parent is unknown is loaded with NULL, and not refused."""
        return bool(keys.cleared_columns(self._staged.table, self._staged.options, [reference.column]))

    def count_unresolved(self, reference: Reference) -> int:
        return self._db.count(f"{self.source} WHERE {self.unresolved(reference)}")

    def with_nulls(self, key: Sequence[str]) -> list[str]:
        nullable = (name for name in key if self._staged.table.column(name).nullable)
        return [n for n in nullable if self._db.count(f"{self.relation} WHERE {ROWS}.{self._db.quote(n)} IS NULL")]

    def same_key(self, table: str, key: Sequence[str], nulls: Sequence[str]) -> str:
        db, column = self._db, self._staged.table.column
        return " AND ".join(
            db.same(f"{table}.{db.quote(name)}", f"{ROWS}.{db.quote(name)}", column(name).type, name in nulls)
            for name in key
        )

    def remove(self, positions: str) -> int:
        return self._db.execute(f"DELETE FROM {self.stage} WHERE {self.position} IN ({positions})")

    def check_parent_keys(self, references: Sequence[Reference]) -> None:
        """Refuses a parent key that repeats. A key with a NULL that no staged row can match is left out."""
        db = self._db
        for reference in references:
            columns, parent = [theirs for theirs, _ in reference.match], self._tables.tables[reference.parent]
            given = {name: f"{db.quote(name)} IS NOT NULL" for name in columns}
            required = [given[name] for name in columns if name not in self._nulls[reference]]
            where = " AND ".join(required) or " OR ".join(given.values())
            parents = f"(SELECT {db.names(columns)} FROM {db.only(reference.parent)} WHERE {where})"
            keys.check_unique(db, parents, parent, columns, f"({', '.join(columns)}) in the parent, {reference.parent}")

    def refuse_unknown_parents(self, outcome: Outcome, scratch: Path) -> int:
        """Takes the rows whose parent is unknown out of the stage, and returns how many there were.

        A refused row's own children are refused in turn.
        """
        references, total = self._staged.options.references, 0
        self.check_parent_keys(references)
        while True:
            count = sum(self._refuse(one, outcome, scratch) for one in references if not self.is_cleared(one))
            total += count
            if not (count and self.deferred):
                return total

    def _coming_parents(self, reference: Reference) -> str | None:
        """The keys of a parent that is still in its stage, or None if they are not known until it is loaded."""
        db, parent = self._db, self._pending[reference.parent]
        key = [theirs for theirs, _ in reference.match]
        if not any(other.column in key for other in parent.options.references):
            return db.relation(parent.stage.name)
        rows = StagedRows(db, parent, self._pending, self._tables)
        is_known = not any(other.column in key for other in rows.deferred)
        return f"(SELECT {db.names(key)} FROM {rows.relation})" if is_known else None

    def _refuse(self, reference: Reference, outcome: Outcome, scratch: Path) -> int:
        db, staged = self._db, self._staged
        unknown = " AND ".join([self.unresolved(reference), *self._complete(reference)])
        if reference.parent in self._pending:
            if not staged.table.column(reference.column).nullable:
                raise DataError(f"{reference.column} refers to rows that are loaded with it, so it must allow NULL")
            if not (coming := self._coming_parents(reference)):
                return 0
            unknown += f" AND NOT EXISTS (SELECT 1 FROM {coming} AS p WHERE {self._match(reference, 'p')})"
        positions = f"SELECT s.{self.position} FROM {self.source} WHERE {unknown}"
        if not db.count(f"{self.source} WHERE {unknown}"):
            return 0
        refusals = refusals_at(db, staged, positions, reference.parent, [ours for _, ours in reference.match])
        spooled_refusals(outcome, staged, scratch).merge(self._counted(refusals))
        return self.remove(positions)

    def _counted(self, refusals: Iterable[Refusal]) -> Iterator[Refusal]:
        """Raises DataError, which names the first, once more records are refused than may be."""
        staged, first = self._staged, None
        for refusal in refusals:
            first = first or refusal
            staged.refused_records.add(refusal.index)
            if len(staged.refused_records) > staged.most_refused:
                raise DataError(f"{staged.record(first.index)}, {first}")
            yield refusal
