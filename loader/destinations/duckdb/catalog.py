"""DuckDB's live catalog."""

from dataclasses import replace

from loader.catalog import Catalog, Column, ForeignKey, Index, TableName
from loader.destinations.duckdb import sequences
from loader.destinations.sql import existing
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.sequences import takes_ids

_HERE = "database_name = current_database()"


def table_names(db: Connection) -> list[TableName]:
    return [
        db.table_name(*row) for row in db.query(f"SELECT schema_name, table_name FROM duckdb_tables() WHERE {_HERE}")
    ]


def numbered_columns(db: Connection) -> dict[tuple[TableName, str], sequences.DuckSequence]:
    """The sequence of each table and column whose default is a sequence's next value."""
    return db.remembered("numbered columns", lambda: _read_numbered_columns(db))


def _read_numbered_columns(db: Connection) -> dict[tuple[TableName, str], sequences.DuckSequence]:
    rows = db.query(
        f"SELECT schema_name, table_name, column_name, column_default FROM duckdb_columns() WHERE {_HERE} "
        "AND column_default LIKE '%nextval(%'"
    )
    return {
        (db.table_name(schema, table), column): sequence
        for schema, table, column, default in rows
        if (sequence := sequences.behind(db, schema, default))
    }


def _columns(db: Connection) -> dict[tuple[str, str], list[Column]]:
    numbered, tables = numbered_columns(db), dict[tuple[str, str], list[Column]]()
    for schema, table, name, data_type, nullable, default, generated in db.query(
        "SELECT table_schema, table_name, column_name, data_type, is_nullable = 'YES', column_default, is_generated "
        "FROM information_schema.columns "
        "JOIN information_schema.tables USING (table_catalog, table_schema, table_name) "
        "WHERE table_type = 'BASE TABLE' AND table_catalog = current_database() "
        "ORDER BY table_schema, table_name, ordinal_position"
    ):
        kind, default = existing.sql_type(data_type, data_type), default and existing.TARGETS_DEFAULT
        column = Column(name, kind, nullable, default, generated=generated == "ALWAYS")
        if (sequence := numbered.get((db.table_name(schema, table), name))) and takes_ids(column) and not nullable:
            # DuckDB forgets where a sequence started, so its bound stands for the seed.
            column = replace(
                column, identity=(sequence.least if sequence.step > 0 else sequence.greatest, sequence.step)
            )
        tables.setdefault((schema, table), []).append(column)
    return tables


def read_catalog(db: Connection) -> Catalog:
    """Any index or constraint that is not a key is listed as a plain index, to show that someone else made it."""
    catalog = existing.catalog_of(db, _columns(db))
    for schema, name, kind, columns, parent, parent_columns in db.query(
        "SELECT schema_name, table_name, constraint_type, constraint_column_names, referenced_table, "
        f"referenced_column_names FROM duckdb_constraints() WHERE {_HERE} AND constraint_type <> 'NOT NULL' "
        f"UNION ALL SELECT schema_name, table_name, 'INDEX', [], NULL, NULL FROM duckdb_indexes() WHERE {_HERE}"
    ):
        table = catalog.tables.get(db.table_name(schema, name))
        if table is None or table.unusable:
            continue
        if kind == "FOREIGN KEY":
            key = ForeignKey(None, tuple(columns), db.table_name(schema, parent), tuple(parent_columns))
            table = replace(table, foreign_keys=(*table.foreign_keys, key))
        index = Index(None, tuple(columns), kind.lower() if kind in ("PRIMARY KEY", "UNIQUE") else "index")
        if kind == "UNIQUE" and any(table.column(column).nullable for column in columns):
            index = replace(index, nulls_distinct=True)
        catalog.add(replace(table, indexes=(*table.indexes, index)))
    return catalog
