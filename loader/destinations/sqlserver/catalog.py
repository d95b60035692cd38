"""The live catalog, from the sys views of SQL Server 2016 or later."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from loader.catalog import MAX, Catalog, Column, ForeignKey, Index, SqlType, Table, TableName
from loader.catalog.ddl import quote_table
from loader.contracts import OWN_PREFIX
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.keys import ChildKey
from loader.destinations.sqlserver.features import among, columns_if_present
from loader.destinations.sqlserver.statements import COMPRESSION_NOTE, KeyProperty, StoredIndex, pausable

_ACTIONS = ("NO ACTION", "CASCADE", "SET NULL", "SET DEFAULT")
_MOST_LOOKUPS = 100
_OF_TABLES = "IN (SELECT object_id FROM sys.tables)"


def _unicode(name: str) -> str:
    """Babelfish sends a name in its code page unless it is cast."""
    return f"CAST({name} AS nvarchar(128))"


def table_names(db: Connection, where: str = "1 = 1") -> dict[int, TableName]:
    rows = db.query(
        f"SELECT t.object_id, {_unicode('s.name')}, {_unicode('t.name')} FROM sys.tables AS t "
        f"JOIN sys.schemas AS s ON s.schema_id = t.schema_id WHERE t.is_ms_shipped = 0 AND {where} "
        "ORDER BY s.name, t.name"
    )
    return {table_id: TableName(schema, name) for table_id, schema, name in rows}


def ids_of(db: Connection, tables: Collection[TableName]) -> dict[int, TableName]:
    """Those of these tables that exist, by their ids. Babelfish is trusted to look up only plain names."""
    is_plain = all(re.fullmatch(r"\w{1,63}", part, re.ASCII) for table in tables for part in table.key)
    if not (is_plain and 0 < len(tables) <= _MOST_LOOKUPS):
        wanted = set(tables)
        return {table_id: name for table_id, name in table_names(db).items() if name in wanted}
    [ids] = db.query("SELECT " + ", ".join(f"OBJECT_ID(N'{quote_table(table)}', 'U')" for table in tables))
    return {table_id: table for table_id, table in zip(ids, tables, strict=True) if table_id is not None}


def with_history_tables(db: Connection, names: dict[int, TableName]) -> dict[int, TableName]:
    histories = f"SELECT history_table_id FROM sys.tables WHERE {among('object_id', names)}"
    return table_names(db, f"t.object_id IN ({histories})") | names


def keys_touching(db: Connection, names: dict[int, TableName]) -> list[ChildKey]:
    """The foreign keys from and to these tables."""
    touching = f"({among('f.parent_object_id', names)} OR {among('f.referenced_object_id', names)})"
    ends = db.query(f"SELECT f.parent_object_id, f.referenced_object_id FROM sys.foreign_keys AS f WHERE {touching}")
    if not (ids := {end for pair in ends if not names.keys().isdisjoint(pair) for end in pair}):
        return []
    others = table_names(db, among("t.object_id", ids)) if ids - names.keys() else {}
    own = set(names.values())
    return [(child, key) for child, key in foreign_keys(db, others | names, touching) if {child, key.parent} & own]


# An alias type goes by the type that it stands for. A built-in one goes by its own name, because some borrow the
# system_type_id of another, as vector does of varbinary. Built-in types have ids up to 256.
_TYPE_NAME = (
    "CASE WHEN c.user_type_id <= 256 THEN TYPE_NAME(c.user_type_id) "
    "ELSE COALESCE(TYPE_NAME(c.system_type_id), TYPE_NAME(c.user_type_id)) END"
)


def _type(name: str, size: int, precision: int, scale: int) -> SqlType:
    kind = SqlType.of(name)
    if kind.length > 0 and name != "sysname":
        return replace(kind, length=size if size == MAX or name[0] != "n" else size // 2)
    if kind.name == "decimal":
        return replace(kind, precision=precision, scale=scale)
    return replace(kind, scale=scale) if kind.scale == 7 else kind


def _columns(db: Connection, names: dict[int, TableName]) -> dict[int, list[Column]]:
    columns = defaultdict(list)
    # The server fills a graph table's own columns, and those that were dropped from a ledger table.
    graph, dropped = columns_if_present(db, "sys.columns", "c", "graph_type", "is_dropped_ledger_column")
    rows = db.query(
        f"SELECT c.object_id, {_unicode('c.name')}, {_TYPE_NAME}, "
        "c.max_length, c.precision, c.scale, c.is_nullable, c.is_identity, c.is_computed, "
        f"c.generated_always_type + CAST(c.is_column_set AS int) + {graph} + CAST({dropped} AS int), c.collation_name, "
        "CAST(COLLATIONPROPERTY(c.collation_name, 'CodePage') AS int), "
        "CASE WHEN c.default_object_id <> 0 OR d.object_id IS NOT NULL THEN COALESCE(d.definition, '(hidden)') END "
        "FROM sys.columns AS c LEFT JOIN sys.default_constraints AS d "
        "ON d.parent_object_id = c.object_id AND d.parent_column_id = c.column_id "
        f"WHERE c.object_id {_OF_TABLES} ORDER BY c.object_id, c.column_id"
    )
    for table_id, name, *kind, nullable, identity, computed, generated, collation, code_page, default in rows:
        if table_id not in names:
            continue
        sql_type = _type(kind[0] or "unknown", *kind[1:])
        numbering = None
        if identity:
            relation = quote_table(names[table_id])
            seed, step = db.query("SELECT IDENT_SEED(?), IDENT_INCR(?)", relation, relation)[0]
            numbering = (1 if seed is None else int(seed), int(step or 1))
        generated = bool(generated or computed or sql_type.name == "rowversion")
        columns[table_id].append(
            Column(name, sql_type, nullable, default, numbering, None, generated, collation, code_page or None)
        )
    return columns


def indexes(db: Connection, where: str = "1 = 1") -> dict[int, list[Index]]:
    rows = db.query(
        "SELECT i.object_id, i.name, i.type, i.is_primary_key, i.is_unique_constraint, i.is_unique, i.is_disabled, "
        f"i.has_filter, {_unicode('c.name')} FROM sys.indexes AS i "
        "JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id "
        "JOIN sys.columns AS c ON c.object_id = k.object_id AND c.column_id = k.column_id "
        f"WHERE i.type IN (1, 2) AND i.is_hypothetical = 0 AND k.key_ordinal > 0 AND i.object_id {_OF_TABLES} "
        f"AND {where} ORDER BY i.object_id, i.index_id, k.key_ordinal"
    )
    found = defaultdict(list)
    for (table_id, name, layout, primary, constraint, unique, off, filtered), parts in groupby(rows, lambda r: r[:-1]):
        found[table_id].append(
            Index(
                name,
                tuple(row[-1] for row in parts),
                "primary key" if primary else "unique" if constraint else "unique index" if unique else "index",
                clustered=layout == 1,
                where="(filtered)" if filtered else None,
                enabled=not off,
            )
        )
    return found


def foreign_keys(db: Connection, names: dict[int, TableName], where: str = "1 = 1") -> list[ChildKey]:
    rows = db.query(
        f"SELECT f.parent_object_id, {_unicode('f.name')}, f.referenced_object_id, f.delete_referential_action, "
        "f.update_referential_action, f.is_disabled, f.is_not_trusted, f.is_not_for_replication, "
        f"{_unicode('COL_NAME(k.parent_object_id, k.parent_column_id)')}, "
        f"{_unicode('COL_NAME(k.referenced_object_id, k.referenced_column_id)')} "
        "FROM sys.foreign_keys AS f JOIN sys.foreign_key_columns AS k ON k.constraint_object_id = f.object_id "
        f"WHERE {where} ORDER BY f.object_id, k.constraint_column_id"
    )
    found = []
    for (child, name, parent, delete, update, off, untrusted, unreplicated), parts in groupby(rows, lambda r: r[:-2]):
        if child in names and parent in names:
            own, theirs = zip(*(row[-2:] for row in parts), strict=True)
            actions = _ACTIONS[delete], _ACTIONS[update]
            key = ForeignKey(name, own, names[parent], theirs, *actions, not off, not untrusted, unreplicated)
            found.append((names[child], key))
    return found


def pausable_indexes(db: Connection, names: dict[int, TableName], enabled: bool) -> list[StoredIndex]:
    """An enabled index has its compression in sys.partitions. A disabled one has no rows there, but may have a note."""
    chosen = [
        (table_id, name)
        for table_id, own in indexes(db, among("i.object_id", names)).items()
        if table_id in names
        for name in pausable(own, enabled)
    ]
    if not chosen:
        return []
    of_chosen = f"i.object_id IN ({', '.join(map(str, sorted({table_id for table_id, _ in chosen})))})"
    compression: defaultdict[tuple[int, str], str] = defaultdict(str)
    for table_id, name, kind in db.query(
        "SELECT i.object_id, i.name, p.data_compression FROM sys.indexes AS i "
        "JOIN sys.partitions AS p ON p.object_id = i.object_id AND p.index_id = i.index_id "
        f"WHERE {of_chosen} ORDER BY p.partition_number"
    ):
        compression[table_id, name] += str(kind)
    noted = db.query(
        "SELECT i.object_id, i.name, CAST(e.value AS varchar(8000)) FROM sys.indexes AS i "
        "JOIN sys.extended_properties AS e ON e.class = 7 AND e.major_id = i.object_id AND e.minor_id = i.index_id "
        f"WHERE {of_chosen} AND e.name = N'{COMPRESSION_NOTE}'"
    )
    notes = {(table_id, name): digits or "" for table_id, name, digits in noted}
    known = compression if enabled else notes
    return [StoredIndex(names[key[0]], key[1], known.get(key, ""), key in notes) for key in chosen]


def key_properties(db: Connection, keys: Sequence[ChildKey]) -> list[KeyProperty]:
    if not keys:
        return []
    wanted = {(child, key.name) for child, key in keys}
    rows = db.query(
        f"SELECT f.parent_object_id, {_unicode('f.name')}, f.object_id, {_unicode('e.name')} "
        "FROM sys.extended_properties AS e JOIN sys.foreign_keys AS f ON f.object_id = e.major_id WHERE e.class = 1"
    )
    names = table_names(db, among("t.object_id", {row[0] for row in rows})) if rows else {}
    return [KeyProperty(names[child], key, *rest) for child, key, *rest in rows if (names.get(child), key) in wanted]


def triggers(db: Connection, names: dict[int, TableName]) -> list[tuple[TableName, str]]:
    """The enabled triggers of these tables, less those by which the server itself replicates them."""
    enabled = "SELECT parent_id, name FROM sys.triggers WHERE is_disabled = 0 AND is_ms_shipped = 0"
    rows = db.query(f"{enabled} AND {among('parent_id', names)}")
    return [(names[table_id], name) for table_id, name in rows if table_id in names]


def case_clash(table: Table, namesakes: int) -> str:
    """Why a table of a case-sensitive database cannot be loaded, if its names differ from others only in case."""
    if namesakes > 1:
        return "another table's name differs from its name only in letter case, which the loader ignores. Rename one"
    counts = Counter(column.name.lower() for column in table.columns)
    if clashing := [column.name for column in table.columns if counts[column.name.lower()] > 1]:
        return f"its columns {' and '.join(clashing)} differ only in letter case, which the loader ignores. Rename one"
    return ""


def read_catalog(db: Connection) -> Catalog:
    names = {key: name for key, name in table_names(db).items() if not name.name.startswith(OWN_PREFIX)}
    catalog = Catalog()
    if names:
        columns, keys, foreign = _columns(db, names), indexes(db), defaultdict(list)
        for child, key in foreign_keys(db, names):
            foreign[child.qualified].append(key)
        namesakes = Counter(names.values())
        for table_id, name in names.items():
            table = Table(name, tuple(columns[table_id]), tuple(keys[table_id]), tuple(foreign[name.qualified]))
            catalog.add(replace(table, unusable=case_clash(table, namesakes[name])))
    return catalog
