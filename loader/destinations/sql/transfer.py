"""Moves a stage's rows into its table, by replacing, appending or merging. Every step is one statement."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from loader.catalog import Catalog, Column, TableName
from loader.contracts import Reference, Staged
from loader.destinations.sql import keys
from loader.destinations.sql.dialect import SqlDialect
from loader.destinations.sql.reconciliation import Reconciliation
from loader.destinations.sql.sequences import Numbering
from loader.destinations.sql.staged_rows import ROWS, StagedRows
from loader.errors import DataError


class Transfer:
    """One table's part of a publish. `pending` has this table and those of its group that are loaded after it."""

    def __init__(
        self,
        dialect: SqlDialect,
        tables: Catalog,
        reconciliation: Reconciliation,
        pending: Mapping[TableName, Staged],
        numberings: Sequence[Numbering],
        scratch: Path,
    ) -> None:
        db, staged = dialect.db, reconciliation.staged
        self._dialect, self._db, self._tables, self._staged = dialect, db, tables, staged
        self._outcome, self._reconciliation, self._scratch = reconciliation.outcome, reconciliation, scratch
        self._rows = StagedRows(db, staged, pending, tables)
        self._immediate = [one for one in staged.options.references if one not in self._rows.deferred]
        self._table = db.only(staged.table.name)
        self._own = db.quote(staged.table.name.name)  # This is how a statement names the table that it changes.
        # We number the rows ourselves, so that ids follow the file's order on any target. The first ids are found
        # before a merge deletes any row.
        self._first_ids = {
            column: self._first_id(column, numberings)
            for column in staged.table.columns
            if column.identity and column.name in staged.left_to_database
        }

    def _first_id(self, column: Column, numberings: Sequence[Numbering]) -> int:
        """The id for the first new row. `numberings` has all of the group's that draw on the table's sequences."""
        db, table = self._db, self._staged.table.name
        if own := next((one for one in numberings if (one.table, one.column.name) == (table, column.name)), None):
            for other in numberings:  # A table that was loaded a moment ago may share the sequence.
                if other is not own and other.sequence.name == own.sequence.name:
                    other.advance()
            return own.first_id()
        seed, step = column.identity or (1, 1)
        if self._staged.options.mode == "replace":
            return seed
        edge = max if step > 0 else min
        [(last,)] = db.query(f"SELECT {edge.__name__}({db.quote(column.name)}) FROM {self._table}")
        candidates = [seed, None if last is None else int(last) + step, self._dialect.upcoming_id(table, column)]
        return edge(number for number in candidates if number is not None)

    def run(self) -> None:
        options, rows = self._staged.options, self._rows
        if options.mode == "merge":
            self._merge()
            return
        rows.refuse_unknown_parents(self._outcome, self._scratch)
        if options.keep_last:
            self._drop_repeats(self._key())
        self._count_cleared(self._immediate)
        with self._dialect.moving_rows(self._staged):
            self._insert(rows.values, "s", rows.source)
        if options.mode == "append":
            self._outcome.counts["appended"] = self._reconciliation.accepted

    def _count_cleared(self, references: Sequence[Reference]) -> None:
        for reference in filter(self._rows.is_cleared, references):
            if count := self._rows.count_unresolved(reference):
                self._outcome.changes[keys.CLEARED, reference.column] += count

    def _id(self, column: Column, alias: str) -> str:
        first, step = self._first_ids[column], column.identity[1] if column.identity else 1
        return f"({first}) + ({step}) * (ROW_NUMBER() OVER (ORDER BY {alias}.{self._rows.position}) - 1)"

    def _numbered_apart(self, values: Mapping[str, str], alias: str, source: str) -> str:
        """Sorts only the positions to give out the ids, and joins those to the rows."""
        db, position = self._db, self._rows.position
        ids = {column.name: self._id(column, alias) for column in self._first_ids}
        rows, numbers = (
            f"SELECT {''.join(f'{value} AS {db.quote(name)}, ' for name, value in own.items())}{alias}.{position} "
            f"FROM {source}"
            for own in (values, ids)
        )
        selected = ", ".join(f"{'n' if name in ids else 'w'}.{db.quote(name)}" for name in {**values, **ids})
        return f"SELECT {selected} FROM ({rows}) AS w JOIN ({numbers}) AS n ON n.{position} = w.{position}"

    def _insert(self, values: Mapping[str, str], alias: str, source: str) -> None:
        numbered = {**values, **{column.name: self._id(column, alias) for column in self._first_ids}}
        if self._first_ids and not self._dialect.can_sort(self._staged):
            select = self._numbered_apart(values, alias, source)
        else:
            select = f"SELECT {', '.join(numbered.values())} FROM {source}"
        self._dialect.insert(self._staged, list(numbered), select)

    def _key(self) -> Sequence[str]:
        key, deferred = self._staged.options.natural_key, {reference.column for reference in self._rows.deferred}
        if not key or any(name not in self._rows.values or name in deferred for name in key):
            raise DataError(f"the file does not give the key ({', '.join(key)}), so natural_key must name another")
        return key

    def _drop_repeats(self, key: Sequence[str]) -> None:
        db, rows = self._db, self._rows
        compared = keys.comparable(db, self._staged.table, key)
        if not (examples := keys.repeated(db, f"(SELECT {db.names(key)} FROM {rows.relation})", compared)):
            return
        if not self._staged.options.keep_last:
            raise DataError(
                f"the key ({', '.join(key)}) is repeated: {examples}. "
                'To keep the last of each, set on_duplicate = "keep_last"'
            )
        rank = f"ROW_NUMBER() OVER (PARTITION BY {compared} ORDER BY {rows.position} DESC)"
        ranked = f"SELECT {rows.position}, {rank} AS __rank FROM {rows.relation}"
        self._outcome.counts["duplicates"] = rows.remove(
            f"SELECT {rows.position} FROM ({ranked}) AS r WHERE __rank > 1"
        )

    def _merge(self) -> None:
        db, rows, options, counts = self._db, self._rows, self._staged.options, self._outcome.counts
        counts.update(inserted=0, updated=0, unchanged=0)
        key = self._key()
        nulls = rows.with_nulls(key)
        same, same_as_t = rows.same_key(self._own, key, nulls), rows.same_key("t", key, nulls)
        if options.delete_missing:
            absent = f"NOT EXISTS (SELECT 1 FROM {rows.relation} WHERE {same})"
            counts["deleted"] = db.execute(f"DELETE FROM {self._table} WHERE {absent}")
        rows.refuse_unknown_parents(self._outcome, self._scratch)
        self._drop_repeats(key)
        self._count_cleared(self._immediate)
        pairs, columns = f"{rows.relation} JOIN {self._table} AS t ON {same_as_t}", self._updatable(key)
        matched = self._count_matches(pairs, key)
        if options.newer:
            ours, theirs = f"t.{db.quote(options.newer)}", f"{ROWS}.{db.quote(options.newer)}"
            rows.remove(f"SELECT {ROWS}.{rows.position} FROM {pairs} WHERE {theirs} IS NULL OR {theirs} <= {ours}")
        with self._dialect.moving_rows(self._staged):
            # The comparison must be in WHERE. In a select list, SQL Server's data masking would turn its result into 0.
            changed = db.count(f"{pairs} WHERE {self._changed('t', columns)}") if matched else 0
            if changed:
                changes = {name: f"{ROWS}.{name}" for name in (db.quote(column.name) for column in columns)}
                where = f"{same} AND ({self._changed(self._own, columns)})"
                counts["updated"] = self._dialect.update(
                    self._staged.table.name, changes, rows.relation, where, self._tables
                )
                self._reconciliation.check_update(changed, counts["updated"])
            if self._spares_deferred():  # They are filled later for every staged row, so only new rows may stay staged.
                rows.remove(f"SELECT {ROWS}.{rows.position} FROM {pairs}")
            values = {name: f"{ROWS}.{db.quote(name)}" for name in rows.values}
            new = f"NOT EXISTS (SELECT 1 FROM {self._table} AS t WHERE {same_as_t})"
            self._insert(values, ROWS, f"{rows.relation} WHERE {new}")
        counts.update(inserted=self._reconciliation.accepted - matched, unchanged=matched - changed)

    def _count_matches(self, pairs: str, key: Sequence[str]) -> int:
        """How many of the file's rows the table has already."""
        db, count, position = self._db, self._db.count_function, f"{ROWS}.{self._rows.position}"
        # Unlike COUNT(DISTINCT), a grouping can spill to disk in DuckDB.
        each = f"SELECT {count}(*) AS n FROM {pairs} GROUP BY {position}"
        [(most, matched)] = db.query(f"SELECT MAX(n), {count}(*) FROM ({each}) AS g")
        if matched and most > 1:
            found = f"(SELECT {db.names(key, ROWS)} FROM {pairs})"
            raise DataError(
                f"the key ({', '.join(key)}) matches several rows of the table: "
                f"{keys.repeated(db, found, db.names(key))}. Remove the repeats, or let natural_key name a unique key"
            )
        return int(matched)

    def _updatable(self, key: Sequence[str]) -> list[Column]:
        table = self._staged.table
        # A surrogate id never changes, whatever the file says.
        surrogate = table.primary_key if len(table.primary_key) == 1 else ()
        columns = [c for c in map(table.column, self._rows.values) if not (c.identity or c.name in (*key, *surrogate))]
        allowed = self._staged.options.update_columns
        return [column for column in columns if allowed is None or column.name in allowed]

    def _spares_deferred(self) -> bool:
        """Whether update_columns leaves out the references that are filled after their rows."""
        allowed, deferred = self._staged.options.update_columns, [one.column for one in self._rows.deferred]
        spared = [name for name in deferred if allowed is not None and name not in allowed]
        if spared and spared != deferred:
            raise DataError(f"update_columns must name all or none of {', '.join(deferred)}, which are filled together")
        return bool(spared)

    def _changed(self, table: str, columns: Sequence[Column]) -> str:
        db = self._db
        differences = [db.differs(f"{table}.{db.quote(c.name)}", f"{ROWS}.{db.quote(c.name)}", c.type) for c in columns]
        pending = [] if self._spares_deferred() else ["__pending = 1"]
        return " OR ".join([*differences, *pending]) if columns else "1 = 0"

    def waits_for(self, pending: Container[TableName]) -> bool:
        return any(reference.parent in pending for reference in self._rows.deferred)

    def resolve_deferred_references(self) -> None:
        """Fills the references to the table itself, and those that close a cycle."""
        db, rows = self._db, self._rows
        rows.check_parent_keys(rows.deferred)
        for reference in rows.deferred:
            name, (source, same) = db.quote(reference.column), self._written_rows(reference)
            where = f"WHERE {same} AND {self._own}.{name} IS NULL AND {ROWS}.{name} IS NOT NULL"
            if unresolved := db.count(f"{self._table}, {source} {where}"):
                resolved = db.execute(f"UPDATE {self._table} SET {name} = {ROWS}.{name} FROM {source} {where}")
                self._reconciliation.check_update(unresolved, resolved)
        self._count_cleared(rows.deferred)
        if any(rows.count_unresolved(reference) for reference in rows.deferred if not rows.is_cleared(reference)):
            raise DataError("some rows refer to parents that were refused or deleted in the same run")

    def _written_rows(self, reference: Reference) -> tuple[str, str]:
        """The staged rows, and the condition that pairs each with the row that it became."""
        db, rows, staged = self._db, self._rows, self._staged
        if self._first_ids and staged.options.mode != "merge" and not staged.options.fire_triggers:
            column = next(iter(self._first_ids))  # We gave out these ids, so they can be worked out again.
            numbered = f"SELECT {db.quote(reference.column)}, {self._id(column, ROWS)} AS __id FROM {rows.relation}"
            return f"({numbered}) AS {ROWS}", f"{self._own}.{db.quote(column.name)} = {ROWS}.__id"
        to_itself = reference.parent == staged.table.name and staged.options.mode != "merge"
        key = [theirs for theirs, _ in reference.match] if to_itself else self._key()
        given = f"(SELECT {db.names(key)} FROM {rows.relation})"
        keys.check_unique(db, given, staged.table, key, f"({', '.join(key)})")
        return rows.relation, rows.same_key(self._own, key, rows.with_nulls(key))
