"""Publishing in SQL Server. Tables are emptied and refilled in place, so they keep their grants and indexes."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from loader.catalog import Catalog, Column, Index, Table, TableName, ddl
from loader.catalog.compare import combine
from loader.contracts import RunContext, Stage, Staged
from loader.destinations.sql.dialect import RestartTransaction, SqlDialect, Suspension
from loader.destinations.sql.holders import naming_holders
from loader.destinations.sql.indexes import DroppableIndex, built_afterwards, gains_by_rebuilding
from loader.destinations.sql.keys import ChildKey
from loader.destinations.sql.portable import literal
from loader.destinations.sql.sequences import IdSequence, Numbering
from loader.destinations.sql.state import State
from loader.destinations.sqlserver import catalog, clr, database, features, statements
from loader.destinations.sqlserver.address import Address
from loader.destinations.sqlserver.babelfish import variant_of
from loader.destinations.sqlserver.building import SqlServerBuildDialect
from loader.destinations.sqlserver.bulk_copy import BulkCopy
from loader.destinations.sqlserver.connection import SqlServerConnection
from loader.destinations.sqlserver.layout import staged_column
from loader.destinations.sqlserver.validation import ClrValidator
from loader.errors import ConfigError, TargetError, TransientError

_LOCK_NAME = "DECLARE @name nvarchar(255); SET @name = N'devdb-loader ' + DB_NAME();"


class SqlServerDialect(SqlDialect):
    state_types = ("nvarchar(128)", "nvarchar(max)")
    hash_join = " OPTION (HASH JOIN)"
    validates_foreign_keys = indexes_need_own_options = True
    db: SqlServerConnection

    def __init__(self, address: Address, run: RunContext) -> None:
        db = database.connect(address, run)
        if not address.database and db.query("SELECT DB_NAME()")[0][0] == "master":
            raise ConfigError("The target names no database, so the tables would go into master. Add one.")
        self._variant = variant_of(db)
        self._method = "bulk_copy" if BulkCopy.find(db) else "executemany"
        self._untruncatable: set[TableName] = set()
        self._features: dict[TableName, features.Features] = {}  # These are read as each group begins.
        self._validator = ClrValidator(address, run.timeout) if run.read_only else None
        self._converted: set[TableName] = set()  # the stages that `clr.convert_stage` has been run on
        super().__init__(db)

    def lock(self, wait: float) -> None:
        with naming_holders(self.db):
            [(result,)] = self.db.query(
                f"{_LOCK_NAME} DECLARE @result int; EXEC @result = sp_getapplock @Resource = @name, "
                f"@LockMode = 'Exclusive', @LockOwner = 'Session', "
                f"@LockTimeout = {round(wait * 1000)}; SELECT @result"
            )
            if result < 0:
                raise TargetError(f"Another run is loading {self.db.address}. Wait for it to end.")

    def holds_lock(self) -> bool:
        return self.db.query(f"{_LOCK_NAME} SELECT APPLOCK_MODE('public', @name, 'Session')") == [("Exclusive",)]

    def table_names(self) -> list[TableName]:
        return list(catalog.table_names(self.db).values())

    def existing(self, names: Collection[TableName]) -> set[TableName]:
        return set(catalog.ids_of(self.db, names).values())

    def read_catalog(self, schema: Catalog, state: State) -> Catalog:
        [(recovery, code_page)] = self.db.query(
            "SELECT CAST(DATABASEPROPERTYEX(DB_NAME(), 'Recovery') AS nvarchar(60)), CAST(COLLATIONPROPERTY("
            "CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS nvarchar(128)), 'CodePage') AS int)"
        )
        live = self._variant.described(catalog.read_catalog(self.db), schema)
        for name, special in self._read_features().items():
            if name in live.tables:
                hides_rows = special.has_row_filter and special.needs_delete and features.hides_rows(self.db, name)
                live.add(features.with_refusals(live.tables[name], special, hides_rows))
        tables = combine(live, schema)
        for table in list(tables):
            if table.name not in live.tables:  # Its text will take the database's collation.
                columns = (replace(c, code_page=self._code_page(c.collation) or code_page) for c in table.columns)
                table = replace(table, columns=tuple(columns))
            elif self._validator:
                table = self._validator.attached_to(table)
            tables.add(features.with_column_limit(table, self._variant.most_columns))
        tables.loses, tables.code_page = self._variant.loses, code_page
        if recovery == "FULL":
            tables.warnings.append(
                "The database uses FULL recovery, so every row is logged twice. For a dev database, "
                "ALTER DATABASE ... SET RECOVERY SIMPLE is faster and keeps the log small."
            )
        if self._method != "bulk_copy":
            tables.warnings.append(
                "This ODBC driver has no bulk-copy functions, so rows go by executemany, which is far slower. "
                "Microsoft's ODBC Driver 18 has them."
            )
        return tables

    def _read_features(self, only: dict[int, TableName] | None = None) -> dict[TableName, features.Features]:
        if not self._variant.has_special_tables:
            return {}
        names = catalog.table_names(self.db) if only is None else catalog.with_history_tables(self.db, only)
        return features.read_features(self.db, names)

    def _code_page(self, collation: str | None) -> int | None:
        query = "SELECT CAST(COLLATIONPROPERTY(?, 'CodePage') AS int)"
        if not collation:
            return None
        code_page: int | None = self.db.remembered((query, collation), lambda: self.db.query(query, collation))[0][0]
        return code_page

    def create_schema(self, name: str) -> None:
        if self.db.query("SELECT SCHEMA_ID(?)", name) == [(None,)]:
            self.db.execute(f"CREATE SCHEMA {ddl.quote(self._variant.new_schema_name(name))}")

    def create_stage(self, stage: Stage, tables: Catalog) -> Stage:
        columns = tuple(self._variant.staged(staged_column(c, tables.code_page)) for c in stage.columns)
        self.db.execute(ddl.create_table(Table(stage.name, self._variant.renamed_for_copy(columns))))
        self._converted.discard(stage.name)
        return replace(stage, method=self._method, detail=columns)

    def create_table(self, table: Table, tables: Catalog) -> None:
        for statement in [ddl.create_table(table), *ddl.create_indexes(table)]:
            self.db.execute(statement)

    def prepare_publish(self, group: Sequence[Staged]) -> None:
        for staged in group:
            self._variant.restore_names(staged.stage)
            if staged.stage.name not in self._converted:
                for sql in clr.convert_stage(staged.stage):
                    self.db.execute(sql)
                self._converted.add(staged.stage.name)

    def build_dialect(self) -> SqlServerBuildDialect:
        return SqlServerBuildDialect(self.db, self._variant)

    def suspension(self, group: Sequence[Staged], new_keys: Sequence[ChildKey], tables: Catalog) -> Suspension:
        db, options = self.db, {staged.table.name: staged.options for staged in group}
        names = catalog.ids_of(db, options)
        keys = catalog.keys_touching(db, names)
        dropped = statements.keys_to_drop(group, keys)
        replaced = [staged.table.name for staged in group if staged.options.mode == "replace"]
        quiet = {table_id: name for table_id, name in names.items() if not options[name].fire_triggers}
        suspended = statements.Suspended(
            dropped,
            catalog.key_properties(db, dropped),
            catalog.triggers(db, quiet),
            self._pausable(replaced, enabled=True),
        )
        self._features = self._read_features(names) if replaced else {}
        suspend, restore = statements.suspend(suspended), statements.restore(suspended, new_keys)
        return Suspension([*keys, *new_keys], [*dropped, *new_keys], suspend, restore)

    def unenforced_keys(self, table: Table) -> list[Index]:
        return []

    def sequences_of(self, table: Table) -> dict[str, IdSequence]:
        columns = [c for c in table.writable if c.default and c.type.family in ("integer", "decimal")]
        return {c.name: found for c in columns if (found := self._variant.sequence.behind(self.db, table.name, c))}

    def numberings(self, staged: Staged) -> list[Numbering]:
        table = staged.table
        return [Numbering(table.name, table.column(name), one) for name, one in self.sequences_of(table).items()]

    def _pausable(self, tables: Sequence[TableName], enabled: bool) -> list[statements.StoredIndex]:
        if not (tables and self._variant.alters_indexes):
            return []
        return catalog.pausable_indexes(self.db, catalog.ids_of(self.db, tables), enabled)

    def droppable_indexes(self, table: TableName) -> list[DroppableIndex]:
        disabled = map(statements.by_disabling, self._pausable([table], enabled=True))
        return [*disabled, *self._variant.indexes_to_recreate(table)]

    def _as_spelled(self, table: TableName) -> list[TableName]:
        """A user's script may name a table in another letter case, which a case-sensitive database would not find."""
        return [name for name in self.table_names() if name == table]

    def disable_indexes(self, table: TableName) -> int:
        indexes = self._pausable(self._as_spelled(table), enabled=True)
        for sql in chain.from_iterable(map(statements.disable_index, indexes)):
            self.db.execute(sql)
        return len(indexes)

    def rebuild_indexes(self, table: TableName, tables: Catalog) -> int:
        indexes = self._pausable(self._as_spelled(table), enabled=False)
        for sql in chain.from_iterable(map(statements.rebuild_index, indexes)):
            self.db.execute(sql)
        return len(indexes)

    def empty(self, table: Table) -> None:
        special = self._features.get(table.name, features.Features())
        delete = statements.delete_rows(table.name)
        steps = [delete] if table.name in self._untruncatable else statements.empty_table(table.name, special)
        # The login may be unable to see a security policy, so the rows are counted before any DELETE.
        if delete in steps and self._variant.has_special_tables and features.hides_rows(self.db, table.name):
            raise TargetError(features.HIDDEN_ROWS)
        try:
            for sql in steps:
                self.db.execute(sql)
        except TargetError as error:
            if isinstance(error, TransientError) or steps == [delete]:
                raise
            # The catalog did not show this login why. The refusal ends the transaction, and the next uses DELETE.
            self._untruncatable.add(table.name)
            raise RestartTransaction from error

    def stored_rows(self, table: TableName) -> int | None:
        return features.stored_rows(self.db, table) if self._variant.has_special_tables else None

    def upcoming_id(self, table: TableName, column: Column) -> int | None:
        [(last,)] = self.db.query("SELECT IDENT_CURRENT(?)", self.db.relation(table))
        seed, step = column.identity or (1, 1)
        return None if last in (None, seed) else int(last) + step  # An unused table reports its seed.

    def raise_identity(self, table: TableName, column: Column, upcoming: int) -> None:
        (seed, step), (least, greatest) = column.identity or (1, 1), column.type.bounds
        # An identity that has given no id yet starts at the new value itself, and any other one step on.
        value = upcoming if self._variant.has_unused_identity(table) else upcoming - step
        if (upcoming - (self.upcoming_id(table, column) or seed)) * step > 0 and least <= value <= greatest:
            self.db.execute(f"DBCC CHECKIDENT ({literal(ddl.quote_table(table))}, RESEED, {value})")

    def insert(self, staged: Staged, columns: Sequence[str], select: str) -> int:
        """SQL Server's own indexes are disabled by `suspension`, so only Babelfish has any to drop here."""
        indexes = self._variant.indexes_to_recreate(staged.table.name) if gains_by_rebuilding(staged) else []
        with built_afterwards(self.db, indexes):
            return self._insert_with_ids(staged, columns, select)

    def _insert_with_ids(self, staged: Staged, columns: Sequence[str], select: str) -> int:
        if not any(column.identity for column in staged.table.columns):
            return super().insert(staged, columns, select)
        switch = f"SET IDENTITY_INSERT {self.db.relation(staged.table.name)}"
        self.db.execute(f"{switch} ON")
        try:
            return super().insert(staged, columns, select)
        except TargetError as error:
            raise self._variant.explain_identity_insert(error) from error.__cause__
        finally:
            # A rollback leaves it on, and a connection may have it on for one table only.
            with suppress(TargetError):
                self.db.execute(f"{switch} OFF")
