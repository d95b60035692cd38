"""Publishing in DuckDB.

Keys are checked by query and never declared: a declared key is an index that must fit in memory.
So a table that the loader made is described by the T-SQL stored for it, and is replaced by renaming its stage.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from loader.catalog import MAX, Catalog, ForeignKey, Index, Table, TableName
from loader.catalog.compare import combine
from loader.contracts import POSITION, Outcome, RunContext, Stage, Staged
from loader.destinations.duckdb.connection import ALIAS, DuckConnection
from loader.destinations.duckdb.uniqueness import is_surely_unique, near_repeats
from loader.destinations.sql import keys, portable
from loader.destinations.sql.session import SqlSession, blaming
from loader.errors import DataError

_HERE = "database_name = current_database()"


class DuckSession(SqlSession):
    state_types = ("text", "text")
    db: DuckConnection

    def __init__(self, path: Path, run: RunContext) -> None:
        self._foreign: set[TableName] = set()  # tables that someone else made or altered
        self._outdated: set[TableName] = set()
        super().__init__(DuckConnection.open(path, run.read_only), run)

    def lock(self) -> None:
        """Having the file open is the lock."""

    def holds_lock(self) -> bool:
        return True

    def existing(self) -> list[TableName]:
        rows = self.db.query(f"SELECT schema_name, table_name FROM duckdb_tables() WHERE {_HERE}")
        return [self.db.table_name(*row) for row in rows]

    def read_catalog(self, scripts: Catalog) -> Catalog:
        stored, live = self.state.definitions(), self._declared()
        ours, theirs = Catalog(), Catalog()
        for table in live:
            described = stored.tables.get(table.name)
            if described and portable.is_made_from(table, described) and not table.indexes:
                ours.add(scripts.tables.get(table.name, described))
                if not portable.is_made_from(table, ours.tables[table.name]):
                    self._outdated.add(table.name)
                continue
            if not (described and portable.is_made_from(table, described)):
                self.made_elsewhere.add(table.name)
            described = scripts.tables.get(table.name, described)
            table = portable.refine(table, described)
            if described and portable.is_made_from(table, described):  # ours, but for an index of the user's
                table = described
            theirs.add(table)
        self._foreign = set(theirs.tables)
        return combine(theirs, Catalog({**scripts.tables, **ours.tables}))

    def _declared(self) -> Catalog:
        catalog = portable.read_columns(self.db, "table_catalog = current_database()")
        for schema, name, kind, columns, parent, parent_columns in self.db.query(
            "SELECT schema_name, table_name, constraint_type, constraint_column_names, referenced_table, "
            f"referenced_column_names FROM duckdb_constraints() WHERE {_HERE} AND constraint_type <> 'NOT NULL' "
            f"UNION ALL SELECT schema_name, table_name, 'INDEX', [], NULL, NULL FROM duckdb_indexes() WHERE {_HERE}"
        ):
            table = catalog.tables[self.db.table_name(schema, name)]
            if kind == "FOREIGN KEY":
                key = ForeignKey(None, tuple(columns), self.db.table_name(schema, parent), tuple(parent_columns))
                table = replace(table, foreign_keys=(*table.foreign_keys, key))
            index = Index(None, tuple(columns), kind.lower() if kind in ("PRIMARY KEY", "UNIQUE") else "index")
            catalog.add(replace(table, indexes=(*table.indexes, index)))
        return catalog

    def create_schema(self, name: str) -> None:
        self.db.execute(f"CREATE SCHEMA IF NOT EXISTS {ALIAS}.{self.db.quote(self.db.schema(name))}")

    def create_stage(self, stage: Stage) -> Stage:
        # Shaped like the table, which it may become.
        own = [c for c in stage.table.writable if c.name in stage.column_names or c.type.family == "other"]
        extra = [c for c in stage.columns if c.name not in (column.name for column in own)]
        columns = [portable.column_definition(self.db, c, nullable=c.optional or c in extra) for c in own + extra]
        self.db.execute(f"CREATE TABLE {self.db.relation(stage.name)} ({', '.join(columns)})")
        return replace(stage, method="arrow")

    def create_table(self, table: Table) -> None:
        columns = ", ".join(portable.column_definition(self.db, column) for column in table.writable)
        self.db.execute(f"CREATE TABLE {self.db.relation(table.name)} ({columns})")

    def publish(self, group: Sequence[Staged]) -> dict[TableName, Outcome]:
        self.db.allow(self.db.allowance.engine_bytes, self.db.allowance.threads)
        return super().publish(group)

    def check_unique(self, relation: str, table: Table, columns: Sequence[str], what: str) -> None:
        if not is_surely_unique(self.db, relation, table, columns):
            super().check_unique(relation, table, columns, what)
            self.outcomes[table.name].warnings += near_repeats(self.db, relation, table, columns)

    @contextmanager
    def keys_set_aside(self, group: Sequence[Staged], created: Sequence[Table]) -> Iterator[None]:
        db, members, existing = self.db, {staged.table.name for staged in group}, set(self.existing())
        links = [
            (child, key)
            for child, key in self.declared_links([table for table in self.tables if table.name in existing])
            if members & {child, key.parent} and key.parent in existing
        ]
        self.refuse_stale_children(group, links)
        yield
        for staged in group:
            table = staged.table
            with blaming(table.name):
                for index in table.unique_keys:
                    self.check_unique(db.relation(table.name), table, index.columns, str(index))
                natural = staged.options.natural_key
                if staged.options.mode == "merge" and natural not in [index.columns for index in table.unique_keys]:
                    self.outcomes[table.name].warnings += near_repeats(db, db.relation(table.name), table, natural)
        tables = self.tables.tables
        for child, key in links:
            if key.trusted and tables[child].stores(key.columns) and tables[key.parent].stores(key.parent_columns):
                with blaming(child if child in members else key.parent):
                    keys.check_parents(db, db.relation(child), db.relation(key.parent), child, key)

    def empty(self, table: Table) -> None:
        if table.name in self._foreign:
            self.db.execute(f"DELETE FROM {self.db.relation(table.name)}")
        else:
            self.db.execute(f"DROP TABLE {self.db.relation(table.name)}")
            self.create_table(table)

    def insert(self, staged: Staged, columns: Sequence[str], select: str) -> int:
        if staged.table.name not in self._foreign:
            portable.require_defaults(staged, (c.name for c in staged.table.columns if portable.default_value(c)))
        return super().insert(staged, columns, select)

    def update(self, table: TableName, values: Mapping[str, str], source: str, where: str) -> int:
        """Deleting rows and adding their successors is many times faster here than changing them."""
        shadows_rowid = any(column.name.lower() == "rowid" for column in self.tables.tables[table].columns)
        if table in self._foreign or shadows_rowid:
            return super().update(table, values, source, where)
        db, relation, own = self.db, self.db.relation(table), self.db.quote(table.name)
        if not any(column.type.length == MAX for other in self.tables for column in other.columns):
            db.execute("RESET max_vacuum_tasks")  # no row is long, so the deleted rows' space can be won back
        changes = ", ".join(f"{value} AS {name}" for name, value in values.items())
        count = db.execute(
            f"CREATE TEMP TABLE _loader_changed AS SELECT {own}.* REPLACE ({changes}), {own}.rowid AS __row "
            f"FROM {relation}, {source} WHERE {where}"
        )
        db.execute(f"DELETE FROM {relation} WHERE rowid IN (SELECT __row FROM _loader_changed)")
        db.execute(f"INSERT INTO {relation} SELECT * EXCLUDE (__row) FROM _loader_changed")
        db.execute("DROP TABLE _loader_changed")
        return count

    def adopt_stage(self, staged: Staged) -> bool:
        db, table, options = self.db, staged.table, staged.options
        if options.mode != "replace" and table.name in self._outdated:
            raise DataError("the scripts have changed the table's columns. Load it once with --mode replace")
        if options.mode != "replace" or options.references or options.keep_last:
            return False
        if staged.left_to_database or table.name in self._foreign:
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
