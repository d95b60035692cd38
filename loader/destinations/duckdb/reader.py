"""Streams the rows of a table or a query as Arrow batches."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import duckdb

from loader.batches.sizes import BATCH_BYTES, joined
from loader.catalog import TableName
from loader.catalog.model import Selection
from loader.contracts import MB, check_distinct
from loader.destinations.duckdb.connection import DuckConnection, translated
from loader.destinations.duckdb.lengths import longest_row
from loader.destinations.sql.pages import page_ranges
from loader.errors import TargetError
from loader.support.vectors import ROW_GROUP, VECTOR

# Arrow would give these as their stored bytes, or without a part such as the zone, so DuckDB writes them as text.
_OWN_TYPES = {
    "interval",
    "time with time zone",
    "bit",
    "bignum",
    "varint",
    "hugeint",
    "uhugeint",
    "geometry",
    "variant",
}
# Inside a list or a struct, these would pass through Python's types, which stop at microseconds.
_FINE_TYPES = {"timestamp_ns", "time_ns"}
_MOST_ROWS = 8192
_UNMEASURED_ROWS = 256  # Nothing says how long the values are that a query makes, or how many a list has.
_MOST_VECTOR_BYTES = 16 * MB
_CONTAINERS = ("list", "array", "struct", "map", "union")


def _parts(kind: Any) -> set[str]:
    """The names of the simple types that this one is made of."""
    if kind.id not in _CONTAINERS:
        return {re.sub(r"\(.*", "", str(kind)).lower()}
    return {part for _, child in kind.children if not isinstance(child, int) for part in _parts(child)}


def _selected(number: int, kind: Any) -> str:
    if kind.id in _CONTAINERS:
        return f"CAST(to_json(#{number}) AS VARCHAR)" if _parts(kind) & (_OWN_TYPES | _FINE_TYPES) else f"#{number}"
    return f"CAST(#{number} AS VARCHAR)" if _parts(kind) & _OWN_TYPES else f"#{number}"


def _result(db: DuckConnection, sql: str) -> Any:
    result = db.raw.sql(sql)
    check_distinct(names := result.columns)  # Any further query would rename a repeated column.
    columns = [_selected(number, kind) for number, kind in enumerate(result.types, 1)]
    if all(column.startswith("#") for column in columns):
        return result
    return result.project(", ".join(f"{c} AS {db.quote(name)}" for c, name in zip(columns, names, strict=True)))


def _longest_input(db: DuckConnection, sql: str) -> int:
    """Like `longest_row`, for all the tables that a query names."""
    total = 0
    with suppress(duckdb.Error):
        for name in db.raw.get_table_names(sql, qualified=True):
            with suppress(TargetError):
                total += longest_row(db, name)
    return total


def _ranges(db: DuckConnection, sizes: str, first: int, last: int) -> Iterator[tuple[int, int]]:
    """Divides these rowids into batches. Even measuring a vector may not fit, but a part of one is read alone."""
    try:
        ranges = page_ranges(db, f"{sizes} WHERE rowid BETWEEN {first} AND {last}", BATCH_BYTES)
    except TargetError as error:
        if first == last or not isinstance(error.__cause__, duckdb.OutOfMemoryException):
            raise
        middle = (first + last) // 2
        yield from _ranges(db, sizes, first, middle)
        yield from _ranges(db, sizes, middle + 1, last)
    else:
        yield from ranges


def _in_ranges(db: DuckConnection, what: TableName, result: Any) -> Iterator[Any]:
    """Reads a table with long rows by ranges of rowids, so that DuckDB never holds a whole vector of them."""
    relation, columns = db.relation(what), dict(zip(result.columns, map(str, result.types), strict=True))
    measures = {"VARCHAR": "strlen", "JSON": "strlen", "BLOB": "octet_length"}
    lengths = [f"COALESCE({measures[kind]}({db.quote(name)}), 0)" for name, kind in columns.items() if kind in measures]
    sizes = f"SELECT rowid AS __number, {' + '.join([str(16 * len(columns)), *lengths])} AS __bytes FROM {relation}"
    condition = f" AND ({what.condition}\n)" if isinstance(what, Selection) and what.condition else ""
    [(end,)] = db.query(f"SELECT COALESCE(MAX(rowid) + 1, 0) FROM {relation}")
    for start in range(0, end, ROW_GROUP):
        for first, last in _ranges(db, sizes, start, min(end, start + ROW_GROUP) - 1):
            sql = f"SELECT {db.names(columns)} FROM {relation} WHERE rowid BETWEEN {first} AND {last}{condition}"
            yield from _result(db, sql).to_arrow_reader(_MOST_ROWS)


def _batches(db: DuckConnection, what: TableName | str) -> Iterator[Any]:
    sql = db.select_all(what)
    result, longest = _result(db, sql), None
    if isinstance(what, TableName):
        with suppress(TargetError):  # It is a view.
            whole = db.raw.sql(f"SELECT * FROM {db.relation(what)}")
            longest = longest_row(db, db.relation(what), result.columns)
            if longest * VECTOR > _MOST_VECTOR_BYTES and "rowid" not in map(str.lower, whole.columns):
                return _in_ranges(db, what, db.raw.sql(sql))
    rows = _MOST_ROWS
    if longest is None or any(kind.id in _CONTAINERS for kind in db.raw.sql(sql).types):
        rows, longest = _UNMEASURED_ROWS, _longest_input(db, sql)
    rows = max(1, min(rows, BATCH_BYTES // (longest + 16 * len(result.columns))))
    batches: Iterator[Any] = result.to_arrow_reader(rows)
    return batches


def read(db: DuckConnection, what: TableName | str) -> Iterator[Any]:
    with translated():
        yield from joined(_batches(db, what), BATCH_BYTES)
