"""Publishing in DuckDB.

Keys are checked by query and never declared: a declared key is an index that must fit in memory.
So a table that the loader made is described by the T-SQL stored for it, and is replaced by renaming its stage.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from loader.catalog import Catalog, ForeignKey, Index, Table, TableName
from loader.catalog.compare import combine
from loader.contracts import POSITION, RunContext, Stage, Staged
from loader.destinations.duckdb.connection import DuckConnection
from loader.destinations.sql import keys, portable
from loader.destinations.sql.session import SqlSession, blaming

_MOST_BITS = 2**27
_HERE = "database_name = current_database()"


class DuckSession(SqlSession):
    state_types = ("text", "text")
    db: DuckConnection

    def __init__(self, path: Path, run: RunContext) -> None:
        self._foreign: set[TableName] = set()  # tables that someone else made or altered
        super().__init__(DuckConnection.open(path, run.read_only), run)

    def lock(self) -> None:
        """Having the file open is the lock."""

    def holds_lock(self) -> bool:
        return True

    def ping(self) -> None:
        """There is no server."""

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
                continue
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
        self.db.execute(f"CREATE SCHEMA IF NOT EXISTS {self.db.quote(self.db.schema(name))}")

    def create_stage(self, stage: Stage) -> Stage:
        # Shaped like the table, which it may become.
        columns = [portable.column_definition(self.db, c, nullable=c.optional) for c in stage.table.writable]
        if POSITION in stage.column_names:
            columns.append(f"{self.db.quote(POSITION)} bigint")
        self.db.execute(f"CREATE TABLE {self.db.relation(stage.name)} ({', '.join(columns)})")
        return replace(stage, method="arrow")

    def create_table(self, table: Table) -> None:
        columns = ", ".join(portable.column_definition(self.db, column) for column in table.writable)
        self.db.execute(f"CREATE TABLE {self.db.relation(table.name)} ({columns})")

    def publish(self, group: Sequence[Staged]) -> None:
        self.db.allow(self.db.allowance.engine_bytes, self.db.allowance.threads)
        super().publish(group)

    def _is_surely_unique(self, table: Table, columns: Sequence[str]) -> bool:
        """Two short cuts, each far smaller in memory than grouping by the key itself."""
        db, relation, key = self.db, self.db.relation(table.name), self.db.names(columns)
        if [table.column(name).type.family for name in columns] == ["integer"]:
            [(rows, low, high)] = db.query(f"SELECT COUNT(*), MIN({key}), MAX({key}) FROM {relation}")
            if low is not None and high - low < min(_MOST_BITS, 64 * rows):
                bits = f"bit_count(bitstring_agg(CAST({key} AS bigint), {low}::bigint, {high}::bigint))"
                return db.query(f"SELECT {bits} FROM {relation}") == [(rows,)]
        return db.query(f"SELECT COUNT(*) = COUNT(DISTINCT hash({key})) FROM {relation}") == [(True,)]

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
                    if not self._is_surely_unique(table, index.columns):
                        keys.check_unique(db, db.relation(table.name), index.columns, f"{index} of {table.name}")
        tables = self.tables.tables
        for child, key in links:
            if key.trusted and tables[child].stores(key.columns) and tables[key.parent].stores(key.parent_columns):
                with blaming(child if child in members else key.parent):
                    keys.check_parents(db, db.relation(child), db.relation(key.parent), child, key)

    def replace_rows(self, staged: Staged) -> None:
        db, table = self.db, staged.table
        target = db.relation(table.name)
        if table.name in self._foreign:
            db.execute(f"DELETE FROM {target}")
            self.insert(staged, self.fresh_values(staged))
            return
        db.execute(f"DROP TABLE {target}")
        if staged.left_to_database:
            portable.require_defaults(staged, (c.name for c in table.columns if portable.default_value(c)))
            self.create_table(table)
            self.insert(staged, self.fresh_values(staged))
            return
        db.execute(f"ALTER TABLE {db.relation(staged.stage.name)} RENAME TO {db.quote(table.name.name)}")
        if POSITION in staged.stage.column_names:
            db.execute(f"ALTER TABLE {target} DROP COLUMN {db.quote(POSITION)}")
        for column in table.writable:
            if column.optional:
                db.execute(f"ALTER TABLE {target} ALTER COLUMN {db.quote(column.name)} SET NOT NULL")
