"""Divides a table's rows into pages of about the same size in bytes, for work that must hold a page in memory."""

from collections.abc import Iterable

from loader.catalog import Column
from loader.destinations.sql.connection import Connection

_VALUE_BYTES = 64  # what any value takes as a Python object. Text that can be no longer than this is not measured.


def may_be_long(column: Column) -> bool:
    return column.type.family in ("text", "binary") and not 0 < column.type.length <= _VALUE_BYTES


def row_bytes(db: Connection, columns: Iterable[Column], alias: str) -> str:
    """The expression for the rough size of a row."""
    columns = list(columns)
    lengths = (db.byte_length(f"{alias}.{db.quote(c.name)}", c.type) for c in columns if may_be_long(c))
    return " + ".join([f"CAST({_VALUE_BYTES * len(columns)} AS bigint)", *(f"COALESCE({one}, 0)" for one in lengths)])


def page_ranges(db: Connection, sizes: str, page_bytes: int) -> list[tuple[int, int]]:
    """Returns the first and last number of each page. `sizes` selects each row's `__number` and `__bytes`."""
    page = f"FLOOR(SUM(__bytes) OVER (ORDER BY __number ROWS UNBOUNDED PRECEDING) / {page_bytes})"
    paged = f"SELECT __number, {page} AS __page FROM ({sizes}) AS z"
    return [
        (first, last)
        for first, last in db.query(
            f"SELECT MIN(__number), MAX(__number) FROM ({paged}) AS g GROUP BY __page ORDER BY 1"
        )
    ]
