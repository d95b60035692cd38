"""How a table of a new SQL Server database is made a bare heap for its rows, and restored."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from loader.catalog import Catalog, Table, TableName, ddl
from loader.catalog.ddl import quote, quote_table
from loader.contracts import OWN_PREFIX, POSITION, Stage
from loader.destinations.sql.blame import blaming
from loader.destinations.sql.building import BuildDialect, drop_indexes
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.deferred import Step
from loader.destinations.sql.indexes import DroppableIndex
from loader.destinations.sql.portable import literal
from loader.destinations.sqlserver import catalog, features, statements
from loader.destinations.sqlserver.babelfish import Variant

_PROPERTIES = f"[dbo].[{OWN_PREFIX}properties]"
# The extended properties, such as descriptions, that are lost with a key: its own, and those of its index.
_KEY_PROPERTIES = """
SELECT SCHEMA_NAME(o.schema_id) AS table_schema, OBJECT_NAME(o.parent_object_id) AS table_name,
    CAST('CONSTRAINT' AS varchar(10)) AS kind, o.name AS owner, e.name, e.value
FROM sys.extended_properties AS e JOIN sys.objects AS o ON o.object_id = e.major_id
WHERE e.class = 1 AND o.type IN ('PK', 'UQ', 'F')
UNION ALL SELECT SCHEMA_NAME(t.schema_id), t.name, 'INDEX', i.name, e.name, e.value
FROM sys.extended_properties AS e JOIN sys.tables AS t ON t.object_id = e.major_id
JOIN sys.indexes AS i ON i.object_id = e.major_id AND i.index_id = e.minor_id WHERE e.class = 7 AND i.index_id = 1
"""
_PROPERTY_NAME = ("table_schema", "table_name", "kind", "owner", "name")
# A clustered key cannot be dropped from under an XML, spatial or full-text index, or under change tracking.
# Hidden columns would upset the numbering of those that are copied. A function in a constraint may read any table.
_ENTANGLED = """
SELECT object_id FROM sys.indexes WHERE type NOT IN (0, 1, 2, 5)
UNION SELECT object_id FROM sys.fulltext_indexes UNION SELECT object_id FROM sys.change_tracking_tables
UNION SELECT object_id FROM sys.columns WHERE is_filestream = 1 OR is_hidden = 1 OR is_column_set = 1
UNION SELECT k.parent_object_id FROM sys.check_constraints AS k
JOIN sys.sql_expression_dependencies AS d ON d.referencing_id = k.object_id WHERE d.referenced_id <> k.parent_object_id
"""
# A heap keeps its clustered index's place and compression, and hands them on to the next one. A key with an option
# that `clustered_key` does not state is left in place.
_CLUSTERED_KEY = """
SELECT i.name, i.is_primary_key, i.fill_factor, i.is_padded, c.name, k.is_descending_key
FROM sys.indexes AS i JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id
JOIN sys.columns AS c ON c.object_id = k.object_id AND c.column_id = k.column_id
JOIN sys.stats AS s ON s.object_id = i.object_id AND s.stats_id = i.index_id
WHERE i.object_id = OBJECT_ID(?) AND i.type = 1 AND (i.is_primary_key = 1 OR i.is_unique_constraint = 1)
AND k.key_ordinal > 0 AND i.is_disabled = 0 AND i.ignore_dup_key = 0 AND i.allow_row_locks = 1
AND i.allow_page_locks = 1 AND s.no_recompute = 0 AND s.is_incremental = 0 AND {} = 0
ORDER BY k.key_ordinal
"""
# A disabled index forgets its compression, which has a digit here for each partition.
_NONCLUSTERED = """
SELECT i.name, p.data_compression FROM sys.indexes AS i
JOIN sys.partitions AS p ON p.object_id = i.object_id AND p.index_id = i.index_id
WHERE i.object_id = OBJECT_ID(?) AND i.type = 2 AND i.is_disabled = 0 AND i.is_hypothetical = 0 AND i.ignore_dup_key = 0
ORDER BY i.is_unique DESC, i.index_id, p.partition_number
"""
_UNTRUSTED = (
    "SELECT parent_object_id, CAST(name AS nvarchar(128)) FROM sys.{} "
    "WHERE is_not_trusted = 1 AND is_disabled = 0 AND is_not_for_replication = 0"
)


def clustered_key(
    table: TableName, name: str, is_primary: bool, fill: int, is_padded: bool, columns: Sequence[tuple[str, bool]]
) -> DroppableIndex:
    """Each column comes with whether it descends."""
    alter, kind = f"ALTER TABLE {quote_table(table)}", "PRIMARY KEY" if is_primary else "UNIQUE"
    ordered = ", ".join(quote(column) + (" DESC" if descends else "") for column, descends in columns)
    add = f"{alter} ADD CONSTRAINT {quote(name)} {kind} CLUSTERED ({ordered})"
    if options := ([f"FILLFACTOR = {fill}"] if fill else []) + (["PAD_INDEX = ON"] if is_padded else []):
        add += f" WITH ({', '.join(options)})"
    return DroppableIndex(name, True, [f"{alter} DROP CONSTRAINT {quote(name)}"], [add])


class SqlServerBuildDialect(BuildDialect):
    def __init__(self, db: Connection, variant: Variant) -> None:
        self._db, self._variant = db, variant
        self._names: dict[int, TableName] = {}
        self._ids: dict[TableName, int] = {}

    def begin(self) -> None:
        """A property's value is a sql_variant, which keeps its exact type only if it stays on the server."""
        db = self._db
        self._names = catalog.table_names(db)
        self._ids = {name: table_id for table_id, name in self._names.items()}
        if self._variant.has_special_tables and not self._has_saved_properties():
            db.execute(f"SELECT * INTO {_PROPERTIES} FROM ({_KEY_PROPERTIES}) AS found")

    def _own(self, tables: Collection[TableName]) -> dict[int, TableName]:
        return {self._ids[table]: table for table in tables if table in self._ids}

    def _has_saved_properties(self) -> bool:
        return self._db.query("SELECT OBJECT_ID(?)", _PROPERTIES) != [(None,)]

    def ordinary_tables(self) -> set[TableName]:
        if not self._variant.has_special_tables:
            return set(self._names.values())
        special = features.read_features(self._db, self._names)
        entangled = {self._names.get(table_id) for (table_id,) in self._db.query(_ENTANGLED)}
        return {name for name, own in special.items() if own == features.Features() and name not in entangled}

    def drop_foreign_keys(self, tables: Collection[TableName]) -> list[Step]:
        steps = []
        for child, key in catalog.keys_touching(self._db, self._own(tables)):
            self._db.execute(f"ALTER TABLE {quote_table(child)} DROP CONSTRAINT {quote(str(key.name))}")
            steps.append(Step(child, ddl.add_foreign_key(child, replace(key, trusted=key.enabled)), key=key))
        return steps

    def drop_indexes_and_triggers(self, table: TableName) -> list[Step]:
        db, alter = self._db, f"ALTER TABLE {quote_table(table)}"
        if self._variant.alters_indexes:
            steps = drop_indexes(db, table, [*self._clustered_key(table), *self._nonclustered_indexes(table)])
        else:
            steps = drop_indexes(db, table, self._variant.indexes_to_recreate(table))
        last = []
        for _, trigger in catalog.triggers(db, self._own([table])):
            db.execute(f"{alter} DISABLE TRIGGER {quote(trigger)}")
            last.append(f"{alter} ENABLE TRIGGER {quote(trigger)}")
        return [*steps, Step(table, last)]

    def _clustered_key(self, table: TableName) -> list[DroppableIndex]:
        """Disabling it would make the table unusable, so it is dropped. Into a heap, writers can copy side by side."""
        [sequential] = features.columns_if_present(self._db, "sys.indexes", "i", "optimize_for_sequential_key")
        rows = self._db.query(_CLUSTERED_KEY.format(sequential), quote_table(table))
        return [
            clustered_key(table, name, is_primary, fill, is_padded, [row[4:] for row in columns])
            for (name, is_primary, fill, is_padded), columns in groupby(rows, lambda row: row[:4])
        ]

    def _nonclustered_indexes(self, table: TableName) -> list[DroppableIndex]:
        """Unique ones can be disabled too, since no foreign key refers to the table any longer."""
        rows = self._db.query(_NONCLUSTERED, quote_table(table))
        return [
            statements.by_disabling(statements.StoredIndex(table, name, "".join(str(kind) for _, kind in partitions)))
            for name, partitions in groupby(rows, lambda row: row[0])
        ]

    def has_unique_index(self, table: TableName) -> bool:
        found = "SELECT 1 FROM sys.indexes WHERE object_id = OBJECT_ID(?) AND is_unique = 1 AND is_disabled = 0"
        return bool(self._db.query(found, quote_table(table)))

    def takes_rows_directly(self, stage: Stage) -> bool:
        """Bulk copy must carry every column in the table's own type. It gives no default to one that it leaves out."""
        staged = {column.name: column.type.name for column in stage.detail}
        has_own_types = all(staged.get(column.name) == column.type.name for column in stage.table.writable)
        return stage.method == "bulk_copy" and has_own_types and self._variant.copies_into(stage.table)

    def direct_stage(self, stage: Stage) -> Stage:
        return replace(super().direct_stage(stage), detail=tuple(c for c in stage.detail if c.name != POSITION))

    def finish(self, tables: Catalog) -> list[tuple[TableName, str]]:
        db = self._db
        if self._has_saved_properties():
            self._restore_properties()
        for view in ("check_constraints", "foreign_keys"):
            for table_id, name in db.query(_UNTRUSTED.format(view)):
                with blaming(table := self._names[table_id]):
                    db.execute(f"ALTER TABLE {quote_table(table)} WITH CHECK CHECK CONSTRAINT {quote(name)}")
        for loaded in filter(self._variant.needs_reseeding, tables):
            self._advance_identity(loaded)
        db.execute("EXEC sys.sp_updatestats")  # It passes over the statistics that building an index has gathered.
        disabled = db.query("SELECT parent_object_id, name FROM sys.check_constraints WHERE is_disabled = 1")
        return [(self._names[owner], f"CHECK constraint {name}") for owner, name in disabled if owner in self._names]

    def _advance_identity(self, table: Table) -> None:
        db, relation = self._db, quote_table(table.name)
        for column, step in ((column, column.identity[1]) for column in table.columns if column.identity):
            edge = "MAX" if step > 0 else "MIN"
            [(furthest,)] = db.query(f"SELECT {edge}({quote(column.name)}) FROM {relation}")
            [(current,)] = db.query("SELECT IDENT_CURRENT(?)", relation)
            if None not in (furthest, current) and (furthest - current) * step >= 0:
                value = furthest + step if self._variant.has_unused_identity(table.name) else furthest
                db.execute(f"DBCC CHECKIDENT ({literal(relation)}, RESEED, {value})")

    def _restore_properties(self) -> None:
        db, columns = self._db, ", ".join(_PROPERTY_NAME)
        present = set(db.query(f"SELECT {columns} FROM ({_KEY_PROPERTIES}) AS found"))
        for lost in set(db.query(f"SELECT {columns} FROM {_PROPERTIES}")) - present:
            schema, table, kind, owner, name = texts = [f"N{literal(text)}" for text in lost]
            same = " AND ".join(f"{column} = {text}" for column, text in zip(_PROPERTY_NAME, texts, strict=True))
            db.execute(
                f"DECLARE @saved sql_variant; SET @saved = (SELECT value FROM {_PROPERTIES} WHERE {same}); "
                f"EXEC sys.sp_addextendedproperty {name}, @saved, 'SCHEMA', {schema}, 'TABLE', {table}, {kind}, {owner}"
            )
        db.execute(f"DROP TABLE {_PROPERTIES}")
