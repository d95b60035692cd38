"""Publishing in DuckDB.

Keys are checked by query and never declared: a declared key is an index that must fit in memory.
So a table that the loader made is described by the T-SQL stored for it, and is replaced by renaming its stage.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from loader.catalog import Catalog, Column, Index, Table, TableName
from loader.catalog.compare import combine
from loader.catalog.sizes import index_bytes
from loader.contracts import POSITION, Stage, Staged
from loader.destinations.duckdb import catalog, uniqueness
from loader.destinations.duckdb.connection import ALIAS, DuckConnection
from loader.destinations.duckdb.lengths import longest_row
from loader.destinations.duckdb.long_rows import LongRows, has_long_rows, is_repeatable, may_have_long_rows
from loader.destinations.duckdb.triggers import is_in_trigger, read_triggers, triggers_of
from loader.destinations.sql import existing, portable
from loader.destinations.sql.blame import blaming
from loader.destinations.sql.dialect import SqlDialect, Suspension
from loader.destinations.sql.keys import ChildKey, declared_keys, is_stored
from loader.destinations.sql.sequences import IdSequence, Numbering, takes_ids
from loader.destinations.sql.state import State
from loader.errors import DataError, TargetError
from loader.support.vectors import longest_sortable


def _as_described(live: Table, described: Table) -> Table:
    """Returns the T-SQL's definition of a table, with the live table's sequences and its rule for NULLs in keys."""
    numbered = {column.name: column.identity for column in live.columns}
    lenient = [set(index.columns) for index in live.indexes if index.nulls_distinct]
    return replace(
        described,
        columns=tuple(replace(c, identity=numbered.get(c.name) or c.identity) for c in described.columns),
        indexes=tuple(replace(index, nulls_distinct=set(index.columns) in lenient) for index in described.indexes),
    )


def _shadows_rowid(columns: Sequence[Column]) -> bool:
    return any(column.name.lower() == "rowid" for column in columns)


class DuckDialect(SqlDialect):
    db: DuckConnection

    def __init__(self, path: Path, read_only: bool) -> None:
        super().__init__(DuckConnection.open(path, read_only))
        self._foreign: set[TableName] = set()  # Someone else made or altered these tables.
        self._outdated: set[TableName] = set()  # The schema has changed these tables' columns.
        self._live = Catalog()
        self._long_rows: dict[TableName, LongRows] = {}  # of the group that is being published

    def lock(self, wait: float) -> None:
        """Having the file open is the lock."""

    def holds_lock(self) -> bool:
        return True

    def table_names(self) -> list[TableName]:
        return catalog.table_names(self.db)

    def _present(self) -> set[TableName]:
        """No other program can change the file while we have it open. Stages may be missing."""
        return self.db.remembered("tables", lambda: set(self.table_names()))

    def existing(self, names: Collection[TableName]) -> set[TableName]:
        return self._present().intersection(names)

    def _keys_to(self, parent: TableName, tables: Catalog) -> list[ChildKey]:
        def by_parent() -> dict[TableName, list[ChildKey]]:
            found: dict[TableName, list[ChildKey]] = {}
            for table in tables:
                for key in table.foreign_keys:
                    found.setdefault(key.parent, []).append((table.name, key))
            return found

        return self.db.remembered("keys by parent", by_parent).get(parent, [])

    def read_catalog(self, schema: Catalog, state: State) -> Catalog:
        stored, self._live = state.definitions(), catalog.read_catalog(self.db)
        ours, theirs = Catalog(), Catalog()
        # Replacing a table by its stage would lose whatever someone has added to it.
        added_to = {table.name for table in self._live if table.indexes or table.writable != table.columns}
        added_to.update(trigger.table for trigger in read_triggers(self.db))
        added_to.update(table for table, _ in catalog.numbered_columns(self.db))
        for table in self._live:
            if table.unusable:
                theirs.add(table)
                continue
            described = stored.tables.get(table.name)
            if not (described and existing.is_made_from(table, described)):
                self.externally_created.add(table.name)
            elif table.name not in added_to:
                ours.add(schema.tables.get(table.name, described))
                if not existing.is_made_from(table, ours.tables[table.name]):
                    self._outdated.add(table.name)
                continue
            described = schema.tables.get(table.name, described)
            if described and existing.is_made_from(table, described):
                theirs.add(_as_described(table, described))
            else:
                theirs.add(existing.refine(table, described))
        self._foreign = set(theirs.tables)
        return combine(theirs, Catalog({**schema.tables, **ours.tables}))

    def create_schema(self, name: str) -> None:
        self.db.execute(f"CREATE SCHEMA IF NOT EXISTS {ALIAS}.{self.db.quote(self.db.schema(name))}")

    def create_stage(self, stage: Stage, tables: Catalog) -> Stage:
        if stage.table.name in self._foreign:
            return self._create_stage_like(stage, self._live.tables[stage.table.name])
        # Shaped like the table, which it may become.
        given = set(stage.column_names) - stage.parent_keys
        own = [c for c in stage.table.writable if c.name in given or c.type.family == "other"]
        names = {column.name for column in own}
        columns = [portable.column_definition(self.db, c, nullable=c.optional) for c in own]
        columns += [portable.column_definition(self.db, c, nullable=True) for c in stage.columns if c.name not in names]
        self.db.execute(f"CREATE TABLE {self.db.relation(stage.name)} ({', '.join(columns)})")
        return replace(stage, method="arrow")

    def _create_stage_like(self, stage: Stage, live: Table) -> Stage:
        """Creates the stage by selecting from the table, which is the only way to copy collations and time units."""
        db, copied = (
            self.db,
            {c.name for c in live.writable if c.type.family in ("text", "datetime")} - stage.parent_keys,
        )
        columns = ", ".join(
            db.quote(c.name)
            if c.name in copied
            else f"CAST(NULL AS {portable.type_name(c.type)}) AS {db.quote(c.name)}"
            for c in stage.columns
        )
        db.execute(f"CREATE TABLE {db.relation(stage.name)} AS SELECT {columns} FROM {db.relation(live.name)} LIMIT 0")
        return replace(stage, method="arrow")

    def create_table(self, table: Table, tables: Catalog) -> None:
        columns = ", ".join(portable.column_definition(self.db, column) for column in table.writable)
        self.db.execute(f"CREATE TABLE {self.db.relation(table.name)} ({columns})")
        self._present().add(table.name)

    def prepare_publish(self, group: Sequence[Staged]) -> None:
        """Someone else's table may have indexes, which cannot spill, so it gets whatever the memory limit leaves."""
        allowance, is_foreign = self.db.allowance, any(staged.table.name in self._foreign for staged in group)
        self.db.allow(allowance.engine_bytes + is_foreign * allowance.spare_bytes, allowance.threads)

    def prepare_transaction(self, group: Sequence[Staged]) -> None:
        for staged in group:
            name, keeps_rows = staged.table.name, staged.options.mode != "replace"
            if name in self._foreign or (keeps_rows and name in self._outdated) or self.can_adopt(staged):
                continue
            if _shadows_rowid(staged.stage.columns + staged.table.columns) or not is_repeatable(staged, group):
                continue
            with blaming(name):
                has_old_rows = keeps_rows and name in self._present()
                if has_long_rows(self.db, staged, has_old_rows) and not (keeps_rows and is_in_trigger(self.db, name)):
                    self.db.allow(self.db.allowance.engine_bytes, threads=1)  # Each thread would hold a row group.
                    create = partial(self.create_table, tables=Catalog())
                    self._long_rows[name] = LongRows(self.db, staged, has_old_rows, create)
                    self._long_rows[name].prepare()

    def moving_rows(self, staged: Staged) -> AbstractContextManager[None]:
        if long_rows := self._long_rows.get(staged.table.name):
            return long_rows.standing_in()
        return nullcontext()

    def prepare_restart(self) -> None:
        for name, long_rows in self._long_rows.items():
            with blaming(name):
                long_rows.fill_successor()

    def finish_publish(self) -> None:
        while self._long_rows:
            with suppress(TargetError):  # The next run removes what is left.
                self._long_rows.popitem()[1].close()

    def suspension(self, group: Sequence[Staged], new_keys: Sequence[ChildKey], tables: Catalog) -> Suspension:
        """There are no keys to drop. DuckDB cannot disable a trigger, so each is dropped and then created again."""
        db, members, present = self.db, dict.fromkeys(staged.table.name for staged in group), self._present()
        referring = dict.fromkeys(child for name in members for child, _ in self._keys_to(name, tables))
        children = [  # Only the keys that touch the group are kept, so that no other table can stop it.
            table
            if name in members
            else replace(table, foreign_keys=tuple(k for k in table.foreign_keys if k.parent in members))
            for name in members | referring
            if name in present and (table := tables.tables.get(name))
        ]
        keys = [(child, key) for child, key in declared_keys(children, tables) if key.parent in present]
        quiet = [staged.table.name for staged in group if not staged.options.fire_triggers]
        triggers = [trigger for name in quiet if name in self._foreign for trigger in triggers_of(db, name)]
        return Suspension(
            keys,
            [(child, key) for child, key in keys if is_stored(child, key, tables)],
            suspend=[(table, f"DROP TRIGGER {db.quote(name)} ON {db.relation(table)}") for table, name, _ in triggers],
            restore=[(trigger.table, trigger.definition) for trigger in triggers],
        )

    def unenforced_keys(self, table: Table) -> list[Index]:
        """DuckDB enforces a declared key by its own rules, which know nothing of the trailing blanks of char."""
        declared = self._live.tables[table.name].unique_keys if table.name in self._foreign else []
        return [
            index
            for index in table.unique_keys
            if set(index.columns) not in [set(key.columns) for key in declared]
            or (not index.nulls_distinct and any(table.column(name).type.is_padded for name in index.columns))
        ]

    def is_surely_unique(self, relation: str, table: Table, columns: Sequence[str]) -> bool:
        return uniqueness.is_surely_unique(self.db, relation, table, columns, self.db.allowance.engine_bytes)

    def near_repeats(self, relation: str, table: Table, columns: Sequence[str]) -> list[str]:
        return uniqueness.near_repeats(self.db, relation, table, columns)

    def sequences_of(self, table: Table) -> dict[str, IdSequence]:
        found = catalog.numbered_columns(self.db) if table.name in self._foreign else {}
        return {c.name: found[table.name, c.name] for c in table.columns if (table.name, c.name) in found}

    def numberings(self, staged: Staged) -> list[Numbering]:
        name, columns = staged.table.name, filter(takes_ids, staged.table.writable)
        found = catalog.numbered_columns(self.db) if name in self._foreign else {}
        return [Numbering(name, c, found[name, c.name]) for c in columns if (name, c.name) in found]

    def empty(self, table: Table) -> None:
        if table.name in self._foreign:
            self.db.execute(f"DELETE FROM {self.db.relation(table.name)}")
        else:
            self.db.execute(f"DROP TABLE {self.db.relation(table.name)}")
            self.create_table(table, Catalog())

    def index_memory(self, staged: Staged) -> int:
        name = staged.table.name
        return index_bytes(self._live.tables[name], staged.rows) if name in self._foreign else 0

    def can_sort(self, staged: Staged) -> bool:
        if staged.table.name in self._long_rows:
            return False
        width = 16 * len(staged.stage.columns) + longest_row(self.db, self.db.relation(staged.stage.name))
        return width <= longest_sortable(staged.rows, self.db.allowance.engine_bytes)

    def insert(self, staged: Staged, columns: Sequence[str], select: str) -> int:
        if staged.table.name not in self._foreign:
            portable.require_defaults(staged, (c.name for c in staged.table.columns if portable.default_value(c)))
        return super().insert(staged, columns, select)

    def update(self, table: TableName, values: Mapping[str, str], source: str, where: str, tables: Catalog) -> int:
        """Deleting rows and adding their successors is many times faster here than changing them."""
        if table in self._foreign or _shadows_rowid(tables.tables[table].columns):
            return super().update(table, values, source, where, tables)
        db, relation, own = self.db, self.db.relation(table), self.db.quote(table.name)
        if not self._long_rows and not any(may_have_long_rows(db, other) for other in tables):
            db.execute("RESET max_vacuum_tasks")  # No row is long, so it is safe to reclaim the deleted rows' space.
        changes = ", ".join(f"{value} AS {name}" for name, value in values.items())
        count = db.execute(
            f"CREATE TEMP TABLE _loader_changed AS SELECT {own}.* REPLACE ({changes}), {own}.rowid AS __row "
            f"FROM {relation}, {source} WHERE {where}"
        )
        db.execute(f"DELETE FROM {relation} WHERE rowid IN (SELECT __row FROM _loader_changed)")
        db.execute(f"INSERT INTO {relation} SELECT * EXCLUDE (__row) FROM _loader_changed")
        db.execute("DROP TABLE _loader_changed")
        return count

    def can_adopt(self, staged: Staged) -> bool:
        options = staged.options
        if options.mode != "replace" or options.references or options.keep_last or options.orphans != "fail":
            return False
        return not (staged.left_to_database or staged.table.name in self._foreign)

    def adopt_stage(self, staged: Staged) -> bool:
        db, table, options = self.db, staged.table, staged.options
        if options.mode != "replace" and table.name in self._outdated:
            raise DataError("the scripts have changed the table's columns. Load it once with --mode replace")
        if not self.can_adopt(staged):
            return False
        target = db.relation(table.name)
        db.execute(f"DROP TABLE {target}")
        db.execute(f"ALTER TABLE {db.relation(staged.stage.name)} RENAME TO {db.quote(table.name.name)}")
        if POSITION in staged.stage.column_names:
            db.execute(f"ALTER TABLE {target} DROP COLUMN {db.quote(POSITION)}")
        for column in table.writable:
            if column.optional:
                db.execute(f"ALTER TABLE {target} ALTER COLUMN {db.quote(column.name)} SET NOT NULL")
        return True
