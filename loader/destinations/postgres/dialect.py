"""Publishing in PostgreSQL. Tables are emptied and refilled in place, so they keep their grants and views."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from loader.catalog import MAX, Catalog, Column, ForeignKey, Index, Table, TableName
from loader.catalog.compare import combine
from loader.contracts import RunContext, Stage, Staged
from loader.destinations.postgres import catalog, database, indexes, sequences
from loader.destinations.postgres.backends import advisory_lock_holders
from loader.destinations.postgres.building import PostgresBuildDialect
from loader.destinations.postgres.connection import PostgresConnection
from loader.destinations.sql import existing, portable
from loader.destinations.sql.backends import held_by
from loader.destinations.sql.blame import blaming
from loader.destinations.sql.dialect import SqlDialect, Suspension
from loader.destinations.sql.indexes import DroppableIndex, built_afterwards, gains_by_rebuilding
from loader.destinations.sql.keys import ChildKey, declared_keys, is_stored
from loader.destinations.sql.sequences import IdSequence, Numbering, takes_ids
from loader.destinations.sql.standing_keys import StandingKeys
from loader.destinations.sql.state import State
from loader.errors import DataError, TargetError

_LOCK = int.from_bytes(b"dvdb")
# PostgreSQL checks a standing key row by row. Past this many rows, one check of the whole table is likely faster.
_MOST_ROWS_CHECKED_SINGLY = 100_000


def _with_sqlserver_nulls(live: Table, stored: Table, scripted: Table | None) -> Table:
    """A key that the loader made from T-SQL allows one NULL, as in SQL Server. Any other allows many.

    Release 0.1.0 stored a definition for every table that it loaded, so a definition alone proves nothing.
    """
    described = {column.name.lower(): column for column in stored.columns}
    if any(column.default == existing.TARGETS_DEFAULT for column in stored.columns):
        return live
    if not existing.has_our_types(column for column in live.columns if column.name.lower() in described):
        return live
    declared = [
        {name.lower() for name in key.columns}
        for table in filter(None, [stored, scripted])
        for key in table.unique_keys
        if all(table.column(name).type.length != MAX for name in key.columns)  # SQL Server has no such key
    ]
    refined = (
        replace(index, nulls_distinct=False) if {name.lower() for name in index.columns} in declared else index
        for index in live.indexes
    )
    return replace(live, indexes=tuple(refined))


def _keys_to_drop(group: Sequence[Staged], keys: Sequence[catalog.Key]) -> list[catalog.Key]:
    """Large tables' keys are dropped. So are deferrable keys, since their pending checks would block ALTER TABLE."""
    standing = StandingKeys(group)
    large = {staged.table.name for staged in group if staged.rows > _MOST_ROWS_CHECKED_SINGLY}
    return [
        k for k in keys if k.table in large or "DEFERRABLE" in k.definition or not standing.can_stay(k.table, k.key)
    ]


class PostgresDialect(SqlDialect):
    validates_foreign_keys = True
    db: PostgresConnection

    def __init__(self, url: str, run: RunContext) -> None:
        super().__init__(database.connect(url, run))
        self._live = Catalog()
        self._changes_rows_later = False  # Whether the group being published may change rows after inserting them.

    def lock(self, wait: float) -> None:
        deadline = time.monotonic() + wait
        while not self.db.query(f"SELECT pg_try_advisory_lock({_LOCK})")[0][0]:
            if time.monotonic() > deadline:
                holder = held_by(advisory_lock_holders(self.db, _LOCK))
                raise TargetError(f"Another run is loading this database.{holder} Wait for it to end.")
            time.sleep(0.1)

    def holds_lock(self) -> bool:
        return self.db.count(f"pg_locks WHERE locktype = 'advisory' AND objid = {_LOCK} AND pid = pg_backend_pid()") > 0

    def table_names(self) -> list[TableName]:
        return list(catalog.table_names(self.db).values())

    def existing(self, names: Collection[TableName]) -> set[TableName]:
        return catalog.existing_tables(self.db, names)

    def read_catalog(self, schema: Catalog, state: State) -> Catalog:
        stored, refined = state.definitions().tables, Catalog()
        self._live = catalog.read_catalog(self.db)
        for table in self._live:
            scripted = schema.tables.get(table.name)
            if table.name in stored:
                table = _with_sqlserver_nulls(table, stored[table.name], scripted)
            else:
                self.externally_created.add(table.name)
            refined.add(existing.refine(table, scripted or stored.get(table.name)))
        tables = combine(refined, schema)
        [(encoding,)] = self.db.query("SHOW server_encoding")
        if encoding != "UTF8":
            tables.tables = {table.name: catalog.in_encoding(table, encoding) for table in tables}
        return tables

    def create_schema(self, name: str) -> None:
        # Asked first, since even IF NOT EXISTS needs the right to create one.
        if not self.db.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", self.db.schema(name)):
            self.db.execute(f"CREATE SCHEMA {self.db.quote(self.db.schema(name))}")

    def create_stage(self, stage: Stage, tables: Catalog) -> Stage:
        """Its keys must compare as the table's do, so it takes the table's numerics and collations."""
        found = catalog.collations(self.db, stage.table.name)
        collations = {name: found[name] for name in found.keys() - stage.parent_keys}
        columns = ", ".join(
            f"{self.db.quote(c.name)} {self.db.staged_type(c.type)}"
            + (f" COLLATE {collations[c.name]}" if c.name in collations and c.type.family == "text" else "")
            for c in stage.columns
        )
        self.db.execute(
            f"CREATE UNLOGGED TABLE {self.db.relation(stage.name)} ({columns}) WITH (autovacuum_enabled = off)"
        )
        return replace(stage, method="copy", detail=catalog.takes_binary(self.db, stage))

    def create_table(self, table: Table, tables: Catalog) -> None:
        """Indexes get no names, because here a name must be unique in the schema and not only in its table."""
        db, lines, padded = self.db, [], self._padded_keys(table, tables)
        for column in table.writable:
            lines.append(portable.column_definition(db, column, spelled="bpchar" if column in padded else None))
            if column.identity and column.type.family == "integer":
                seed, step = column.identity
                edge = "MINVALUE" if step > 0 else "MAXVALUE"
                lines[-1] += f" GENERATED BY DEFAULT AS IDENTITY (START {seed} INCREMENT {step} {edge} {seed})"
        lines += [
            f"{'PRIMARY KEY' if key.kind == 'primary key' else 'UNIQUE'} ({db.names(key.columns)})"
            for key in table.unique_keys
        ]
        db.execute(f"CREATE TABLE {db.relation(table.name)} ({', '.join(lines)})")
        for index in table.indexes:
            if index.kind == "index" and not (index.where or index.columnstore) and table.stores(index.columns):
                db.execute(f"CREATE INDEX ON {db.relation(table.name)} ({db.names(index.columns)})")

    def _padded_keys(self, table: Table, tables: Catalog) -> list[Column]:
        """The char columns of its keys. As bpchar they ignore trailing blanks, and with no length they add none."""
        names = {name for key in table.unique_keys for name in key.columns}
        names.update(name for key in table.foreign_keys for name in key.columns)
        for _, key in declared_keys([table], tables):
            if parent := self._live.tables.get(key.parent):
                # Under a parent of plain text, a bpchar would no longer match a key that has the same blanks.
                pairs = zip(key.columns, key.parent_columns, strict=False)
                names -= {own for own, theirs in pairs if not parent.column(theirs).type.is_padded}
        return [column for column in map(table.column, names) if column.type.is_padded]

    def _new_key(self, table: TableName, key: ForeignKey, tables: Catalog) -> catalog.Key:
        db = self.db
        if reason := tables.tables[key.parent].unusable:
            raise DataError(f"its parent {key.parent} cannot be used: {reason}")
        definition = (
            f"FOREIGN KEY ({db.names(key.columns)}) "
            f"REFERENCES {db.relation(key.parent)} ({db.names(key.parent_columns)}) "
            f"ON DELETE {key.on_delete} ON UPDATE {key.on_update}{'' if key.trusted else ' NOT VALID'}"
        )
        return catalog.Key(table, key, definition, db.relation(table))

    def prepare_publish(self, group: Sequence[Staged]) -> None:
        options = [staged.options for staged in group]
        self._changes_rows_later = any(own.after or own.references or own.fire_triggers for own in options)

    def build_dialect(self) -> PostgresBuildDialect:
        return PostgresBuildDialect(self.db)

    def suspension(self, group: Sequence[Staged], new_keys: Sequence[ChildKey], tables: Catalog) -> Suspension:
        db = self.db
        families = catalog.families(db, [staged.table.name for staged in group])
        changing = {oid for family in families.values() for oid in family.partitions}
        # A key to a partitioned table reaches the rows of each partition, and its actions would change its holder.
        referred = changing.union(*(family.ancestors for family in families.values()))
        # Outgoing keys go too: one check of a whole table is far faster than one a row.
        touched = f"confrelid IN {catalog.listed(referred)} OR conrelid IN {catalog.listed(changing)}"
        found = catalog.foreign_keys(db, touched)
        # With partitions, a key may reach a table under another name, so then every key is dropped.
        dropped = _keys_to_drop(group, found) if referred == {family.oid for family in families.values()} else found
        added = list(dropped)
        for child, key in new_keys:
            if key.enabled and is_stored(child, key, tables):
                with blaming(child):
                    added.append(self._new_key(child, key, tables))
        suspend = [(k.table, f"ALTER TABLE {k.relation} DROP CONSTRAINT {db.quote(str(k.key.name))}") for k in dropped]
        restore = []
        for name in (staged.table.name for staged in group if not staged.options.fire_triggers):
            # Rules are disabled with the triggers, since they too can write to other tables.
            for relation, what, always in catalog.triggers_and_rules(db, families[name].partitions):
                suspend.append((name, f"ALTER TABLE ONLY {relation} DISABLE {what}"))
                restore.append((name, f"ALTER TABLE ONLY {relation} ENABLE {'ALWAYS ' if always else ''}{what}"))
        for child, key, definition, relation in added:
            named = f"CONSTRAINT {db.quote(key.name)} " if key.name and len(key.name.encode()) < 64 else ""
            restore.append((child, f"ALTER TABLE {relation} ADD {named}{definition}"))
        foreign_keys = [*((k.table, k.key) for k in found), *new_keys]
        return Suspension(foreign_keys, [(k.table, k.key) for k in added], suspend, restore)

    def unenforced_keys(self, table: Table) -> list[Index]:
        """SQL Server allows only one NULL under a key, and ignores the trailing blanks of char."""
        keys = [] if table.name in self.externally_created else [k for k in table.unique_keys if not k.nulls_distinct]
        return [key for key in keys if any(c.nullable or c.type.is_padded for c in map(table.column, key.columns))]

    def sequences_of(self, table: Table) -> dict[str, IdSequence]:
        found = sequences.by_column(self.db, catalog.oid_of(self.db, table.name))
        return {column: sequence for (_, column), sequence in found.items()}

    def numberings(self, staged: Staged) -> list[Numbering]:
        """When the table is replaced, a sequence that nothing else draws on starts again."""
        table, oid = staged.table, catalog.oid_of(self.db, staged.table.name)
        found, numberings = sequences.by_column(self.db, oid), []
        for column in filter(takes_ids, table.writable):
            if sequence := found.get((oid, column.name)):
                if staged.options.mode == "replace" and sequence.is_private:
                    sequence.restart()
                as_in_sqlserver = sequence.is_identity and table.name not in self.externally_created
                numberings.append(Numbering(table.name, column, sequence, keeps_stride=not as_in_sqlserver))
        return numberings

    def empty(self, table: Table) -> None:
        self.db.execute(f"TRUNCATE {self.db.only(table.name)}")

    def insert(self, staged: Staged, columns: Sequence[str], select: str) -> int:
        defaults = self.db.query(
            "SELECT attname FROM pg_attribute WHERE attrelid = CAST(? AS text)::regclass AND atthasdef",
            self.db.relation(staged.table.name),
        )
        portable.require_defaults(staged, (name for (name,) in defaults))
        with built_afterwards(self.db, self._indexes_to_rebuild(staged)):
            return super().insert(staged, columns, select)

    def droppable_indexes(self, table: TableName) -> list[DroppableIndex]:
        return indexes.droppable(self.db, table)

    def _indexes_to_rebuild(self, staged: Staged) -> list[DroppableIndex]:
        name = staged.table.name
        if not gains_by_rebuilding(staged):
            return []
        # A later step may mend a repeat under a deferred key, and until then the server refuses to build any index.
        if self._changes_rows_later and indexes.has_deferrable(self.db, name):
            return []
        return self.droppable_indexes(name)

    def prepare_joins(self, staged: Staged) -> None:
        self.db.execute(f"ANALYZE {self.db.relation(staged.stage.name)}, {self.db.relation(staged.table.name)}")

    def rebuild_indexes(self, table: TableName, tables: Catalog) -> int:
        return self.db.execute(f"REINDEX TABLE {self.db.relation(tables.find(table.qualified).name)}")
