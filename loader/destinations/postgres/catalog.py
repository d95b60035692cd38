"""PostgreSQL's live catalog."""

from dataclasses import replace
from typing import NamedTuple

from loader.catalog import Catalog, ForeignKey, Index, TableName
from loader.destinations.sql import portable
from loader.destinations.sql.connection import Connection

_USERS = "NOT IN ('pg_catalog', 'information_schema', 'pg_toast')"


class Key(NamedTuple):
    table: TableName
    key: ForeignKey
    definition: str


def _names(table: str, numbers: str) -> str:
    return (
        f"ARRAY(SELECT a.attname::text FROM unnest({numbers}) WITH ORDINALITY AS k (number, place) "
        f"JOIN pg_attribute AS a ON a.attrelid = {table} AND a.attnum = k.number ORDER BY k.place)"
    )


def table_names(db: Connection) -> dict[int, TableName]:
    rows = db.query(
        "SELECT c.oid, n.nspname, c.relname FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace "
        f"WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND n.nspname {_USERS}"
    )
    return {oid: db.table_name(schema, name) for oid, schema, name in rows}


def foreign_keys(db: Connection, names: dict[int, TableName]) -> list[Key]:
    rows = db.query(
        f"SELECT conrelid, conname, {_names('conrelid', 'conkey')}, confrelid, {_names('confrelid', 'confkey')}, "
        "convalidated, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'f' AND conparentid = 0"
    )
    return [
        Key(names[child], ForeignKey(name, tuple(own), names[parent], tuple(theirs), trusted=trusted), definition)
        for child, name, own, parent, theirs, trusted, definition in rows
        if child in names and parent in names
    ]


def read_catalog(db: Connection) -> Catalog:
    catalog, names = portable.read_columns(db, f"table_schema {_USERS}", serials=True), table_names(db)
    for oid, name, columns, primary in db.query(
        f"SELECT indrelid, c.relname, ({_names('indrelid', 'indkey::int2[]')})[1:indnkeyatts], indisprimary "
        "FROM pg_index JOIN pg_class AS c ON c.oid = indexrelid "
        "WHERE indisunique AND indpred IS NULL AND indexprs IS NULL"
    ):
        if oid in names and (table := catalog.tables.get(names[oid])):
            index = Index(name, tuple(columns), "primary key" if primary else "unique")
            catalog.add(replace(table, indexes=(*table.indexes, index)))
    for child, key, _ in foreign_keys(db, names):
        if table := catalog.tables.get(child):
            catalog.add(replace(table, foreign_keys=(*table.foreign_keys, key)))
    return catalog
