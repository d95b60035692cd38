"""PostgreSQL's live catalog. It is read from pg_catalog, which needs no right to any table."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from loader.catalog import MAX, Catalog, Column, ForeignKey, Index, SqlType, Table, TableName
from loader.catalog.types import NativeType
from loader.contracts import Stage
from loader.destinations.postgres import sequences
from loader.destinations.postgres.connection import PostgresConnection
from loader.destinations.postgres.validation import PostgresValidator
from loader.destinations.sql import existing
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.portable import type_name
from loader.destinations.sql.sequences import takes_ids

_TABLES = (
    "SELECT c.oid, n.nspname, c.relname FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace "
    "WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' "
    "AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'pg_toast')"
)
# A domain stands for the type that it is built on, which may be another domain.
_COLUMNS = f"""
WITH RECURSIVE typed AS (
    SELECT attrelid, attnum, atttypid AS type, atttypmod AS modifier, attnotnull AS required,
        false AS checked FROM pg_attribute
    WHERE attnum > 0 AND NOT attisdropped AND attrelid IN (SELECT oid FROM ({_TABLES}) AS t)
    UNION ALL SELECT attrelid, attnum, typbasetype, typtypmod, required OR typnotnull,
        checked OR EXISTS (SELECT FROM pg_constraint WHERE contypid = type AND contype = 'c')
    FROM typed JOIN pg_type ON pg_type.oid = type WHERE typtype = 'd'
)
SELECT attrelid, attname,
    CASE WHEN typelem <> 0 AND typlen = -1 THEN 'ARRAY'
        WHEN typnamespace = 'pg_catalog'::regnamespace THEN format_type(type, NULL) ELSE 'USER-DEFINED' END,
    format_type(type, modifier), required, atthasdef, attgenerated <> '',
    checked, format_type(atttypid, atttypmod),
    CASE WHEN type IN ('json'::regtype, 'jsonb'::regtype) THEN 'json' WHEN type = 'money'::regtype THEN 'money'
        WHEN typcategory = 'A' AND typelem <> 'bytea'::regtype THEN 'array'  -- Base64 would pass for bytea's own text.
        WHEN typcategory = 'C' THEN 'composite' WHEN typcategory = 'S' THEN 'string' ELSE 'plain' END
FROM typed JOIN pg_attribute USING (attrelid, attnum) JOIN pg_type ON pg_type.oid = type
WHERE typtype <> 'd' ORDER BY attrelid, attnum
"""


class Key(NamedTuple):
    table: TableName
    key: ForeignKey
    definition: str
    relation: str  # This is the table's name as SQL writes it.


def _names(table: str, numbers: str) -> str:
    return (
        f"ARRAY(SELECT a.attname::text FROM unnest({numbers}) WITH ORDINALITY AS k (number, place) "
        f"JOIN pg_attribute AS a ON a.attrelid = {table} AND a.attnum = k.number ORDER BY k.place)"
    )


def table_names(db: Connection) -> dict[int, TableName]:
    return {oid: db.table_name(schema, name) for oid, schema, name in db.query(_TABLES)}


def existing_tables(db: Connection, names: Collection[TableName]) -> set[TableName]:
    rows = db.query(f"{_TABLES} AND c.relname = ANY (CAST(? AS name[]))", [table.name for table in names])
    return {db.table_name(schema, name) for _, schema, name in rows}.intersection(names)


def oid_of(db: Connection, table: TableName) -> int:
    return int(db.query("SELECT CAST(? AS text)::regclass::oid", db.relation(table))[0][0])


def takes_binary(db: Connection, stage: Stage) -> bool:
    """Whether the stage's table has just the types whose binary forms we write. The server would misread any other."""
    alike = db.query(
        "SELECT 1 FROM unnest(CAST(? AS text[]), CAST(? AS text[])) AS ours (name, type) "
        "JOIN pg_attribute ON attrelid = to_regclass(?) AND attname = ours.name "
        "WHERE to_regtype(ours.type) = CASE WHEN atttypid IN ('varchar'::regtype, 'bpchar'::regtype) "
        "THEN 'text'::regtype ELSE atttypid::regtype END",
        stage.column_names,
        [type_name(column.type) for column in stage.columns],
        db.relation(stage.name),
    )
    return len(alike) == len(stage.columns)


def partitions(db: Connection, table: int) -> set[int]:
    """The table itself, and its partitions at every level."""
    return {table, *(oid for (oid,) in db.query(f"SELECT relid::oid FROM pg_partition_tree({table})"))}


class Family(NamedTuple):
    oid: int
    partitions: set[int]  # at every level, with the table itself
    ancestors: list[int]


def families(db: Connection, tables: Collection[TableName]) -> dict[TableName, Family]:
    rows = db.query(
        "SELECT own::oid, ARRAY(SELECT relid::oid FROM pg_partition_tree(own)), "
        "ARRAY(SELECT relid::oid FROM pg_partition_ancestors(own)) "
        "FROM unnest(CAST(CAST(? AS text[]) AS regclass[])) WITH ORDINALITY AS t (own, place) ORDER BY place",
        [db.relation(table) for table in tables],
    )
    return {name: Family(oid, {oid, *below}, above) for name, (oid, below, above) in zip(tables, rows, strict=True)}


def listed(oids: Iterable[int]) -> str:
    return f"({', '.join(map(str, oids))})"


def foreign_keys(db: Connection, where: str = "true") -> list[Key]:
    rows = db.query(
        f"SELECT c.nspname, c.relname, conname, {_names('conrelid', 'conkey')}, p.nspname, p.relname, "
        f"{_names('confrelid', 'confkey')}, convalidated, pg_get_constraintdef(k.oid), conrelid::regclass::text "
        f"FROM pg_constraint AS k JOIN ({_TABLES}) AS c ON c.oid = conrelid JOIN ({_TABLES}) AS p ON p.oid = confrelid "
        f"WHERE contype = 'f' AND conparentid = 0 AND ({where}) ORDER BY k.oid"
    )
    found = []
    for schema, child, name, own, parent_schema, parent, theirs, trusted, *written in rows:
        key = ForeignKey(name, tuple(own), db.table_name(parent_schema, parent), tuple(theirs), trusted=trusted)
        found.append(Key(db.table_name(schema, child), key, *written))
    return found


def triggers_and_rules(db: Connection, tables: Iterable[int]) -> list[tuple[str, str, bool]]:
    """Returns each enabled trigger or rule: its table, TRIGGER or RULE with its name, and whether it is ALWAYS on."""
    return db.query(
        "SELECT relid::regclass::text, what, state = 'A' FROM ("
        "SELECT tgrelid, format('TRIGGER %I', tgname), tgenabled FROM pg_trigger WHERE NOT tgisinternal "
        "UNION ALL SELECT ev_class, format('RULE %I', rulename), ev_enabled FROM pg_rewrite"
        ") AS found (relid, what, state) WHERE state IN ('O', 'A') AND relid = ANY (CAST(? AS oid[]))",
        list(tables),
    )


def collations(db: Connection, table: TableName) -> dict[str, str]:
    """Returns each column's collation, if it can find different texts equal. A missing table has none."""
    return dict(
        db.query(
            "SELECT attname, format('%I.%I', nspname, collname) FROM pg_attribute "
            "JOIN pg_collation AS c ON c.oid = attcollation JOIN pg_namespace AS n ON n.oid = collnamespace "
            "WHERE attrelid = to_regclass(?) AND NOT collisdeterministic",
            db.relation(table),
        )
    )


def _columns(db: PostgresConnection) -> dict[int, list[Column]]:
    numbered, columns = sequences.by_column(db), dict[int, list[Column]]()
    for oid, name, data_type, spelled, required, has_default, generated, checked, declared, form in db.query(_COLUMNS):
        kind = existing.sql_type(data_type, spelled)
        if kind.family == "other":
            kind = SqlType(kind.name, MAX, native=NativeType(spelled, is_opaque=True))
        if checked or kind.is_opaque:
            kind = replace(kind, validator=PostgresValidator(db.url, db.timeout, declared, form))
        default = existing.TARGETS_DEFAULT if has_default and not generated else None
        column = Column(name, kind, not required, default, generated=generated)
        if (sequence := numbered.get((oid, name))) and takes_ids(column):
            column = replace(column, identity=(sequence.start, sequence.step))
        columns.setdefault(oid, []).append(column)
    return columns


def read_catalog(db: PostgresConnection) -> Catalog:
    tables, columns = db.query(_TABLES + " ORDER BY 2, 3"), _columns(db)
    catalog = existing.catalog_of(db, {(schema, name): columns.get(oid, []) for oid, schema, name in tables})
    names = {oid: db.table_name(schema, name) for oid, schema, name in tables}
    usable = {table.name for table in catalog if not table.unusable}
    for oid, name, key, primary, nulls_clash in db.query(
        f"SELECT indrelid, c.relname, ({_names('indrelid', 'indkey::int2[]')})[1:indnkeyatts], indisprimary, "
        "to_jsonb(i) ->> 'indnullsnotdistinct' = 'true' "  # PostgreSQL 14 has no such column
        "FROM pg_index AS i JOIN pg_class AS c ON c.oid = indexrelid "
        "WHERE indisunique AND indpred IS NULL AND indexprs IS NULL"
    ):
        if names.get(oid) in usable:
            table = catalog.tables[names[oid]]
            distinct = not nulls_clash and any(table.column(column).nullable for column in key)
            index = Index(name, tuple(key), "primary key" if primary else "unique", nulls_distinct=distinct)
            catalog.add(replace(table, indexes=(*table.indexes, index)))
    for child, key, *_ in foreign_keys(db):
        if child in usable:
            table = catalog.tables[child]
            catalog.add(replace(table, foreign_keys=(*table.foreign_keys, key)))
    for oid, ancestor in db.query(
        "SELECT oid, relid::oid FROM pg_class, pg_partition_ancestors(oid) WHERE relispartition AND relid <> oid"
    ):
        if names.get(oid) in usable and ancestor in names:
            table = catalog.tables[names[oid]]
            catalog.add(replace(table, partition_of=(*table.partition_of, names[ancestor])))
    return catalog


def in_encoding(table: Table, encoding: str) -> Table:
    """The table, with its text limited to what the database's encoding can hold.

    The multibyte Asian encodings are left to the server, whose repertoires differ from Python's.
    """
    one_byte = encoding.startswith(("LATIN", "ISO_8859", "KOI8", "WIN"))
    codec = encoding.replace("WIN", "cp").replace("KOI8", "koi8_")

    def limited(column: Column) -> Column:
        kind, native = column.type, column.type.native
        if kind.family != "text" or kind.is_number_as_text:
            return column
        if one_byte:
            native = replace(native or NativeType(str(kind)), encoding=codec)
        elif encoding == "SQL_ASCII" and native and native.characters:  # It stores the bytes that it is sent.
            native = replace(native, encoding="utf-8", counts_bytes=True)
        return replace(column, type=replace(kind, native=native))

    return replace(table, columns=tuple(map(limited, table.columns)))
