"""Estimates of size that need only a table's definition."""

from loader.catalog import MAX, Column, Table

# DuckDB builds an index for the new rows and then merges it into the table's, so it holds each key twice.
_INDEX_ROW_BYTES, _KEY_COPIES, _USUAL_VALUE_BYTES, _LONGEST_KEY_BYTES = 80, 2, 16, 100


def _value_bytes(column: Column) -> int:
    length = column.type.length if column.type.family in ("text", "binary") else _USUAL_VALUE_BYTES
    return _LONGEST_KEY_BYTES if not length or length == MAX else min(length, _LONGEST_KEY_BYTES)


def index_bytes(table: Table, rows: int) -> int:
    """Estimates the memory of a table's indexes in an embedded database, where they cannot spill."""
    keys = [index.columns for index in table.indexes] + [key.columns for key in table.foreign_keys]
    values = (_value_bytes(column) for key in keys for column in table.columns if column.name in key)
    return rows * (len(keys) * _INDEX_ROW_BYTES + _KEY_COPIES * sum(values))
