"""Turns a table of one database into a definition that any target can create."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from loader.catalog.model import Column, Index, Table, TableName
from loader.catalog.types import MAX, SqlType

_LONGEST_KEY = 450  # SQL Server indexes at most 900 bytes, and no type of unlimited length.


def _type(kind: SqlType, is_key: bool) -> SqlType:
    if kind.name == "rowversion":
        return SqlType("binary", 8)
    if kind.is_clr:
        return SqlType.of(kind.name)
    if kind.family == "other" or kind.is_opaque:  # such as an array, JSON or an interval, which are read as text
        kind = SqlType("nvarchar", MAX)
    return replace(kind.portable, length=_LONGEST_KEY if is_key and kind.length == MAX else kind.length)


def copy_of(table: Table, name: TableName) -> Table:
    """It keeps types, NOT NULL, identity, and primary, unique and foreign keys.

    Expressions are in the source's own SQL, so defaults and checks go, and a computed column becomes a plain one.
    Keys lose their names, which another table of the target may have.
    """
    # A computed column that the loader left out of its table is described all the same, and has no values.
    columns = [column for column in table.columns if column.computed is None]
    keys = [
        Index(None, key.columns, "primary key" if key.kind == "primary key" else "unique", key.clustered)
        for key in table.unique_keys
        if not key.nulls_distinct
    ]
    foreign_keys = [replace(key, name=None) for key in table.foreign_keys if key.enabled and key.trusted]
    keyed = _lower(name for key in keys for name in key.columns) | _lower(n for k in foreign_keys for n in k.columns)
    copies = [
        Column(
            column.name,
            _type(column.type, column.name.lower() in keyed),
            column.nullable,
            identity=column.identity,
            collation=None if str(column.collation).startswith("bbf_") else column.collation,  # Babelfish's own
            code_page=column.code_page,
        )
        for column in columns
    ]
    return with_columns(Table(name, tuple(copies), tuple(keys), tuple(foreign_keys)), copies)


def with_columns(table: Table, columns: Sequence[Column]) -> Table:
    """The table with other columns. A key stays if each of its columns has kept its name, type and nullability."""
    before = {(column.name, column.type, column.nullable) for column in table.columns}
    kept = _lower(column.name for column in columns if (column.name, column.type, column.nullable) in before)
    return replace(
        table,
        columns=tuple(columns),
        indexes=tuple(key for key in table.indexes if _lower(key.columns) <= kept),
        foreign_keys=tuple(key for key in table.foreign_keys if _lower(key.columns) <= kept),
    )


def with_parents_among(table: Table, known: Mapping[TableName, Table]) -> Table:
    """The table with only those foreign keys that one of these tables has a key for."""
    kept = [
        key
        for key in table.foreign_keys
        if (parent := known.get(key.parent))
        and _lower(key.parent_columns or parent.primary_key) in [_lower(own.columns) for own in parent.unique_keys]
    ]
    return replace(table, foreign_keys=tuple(kept))


def _lower(names: Iterable[str]) -> set[str]:
    return {name.lower() for name in names}
