"""Cheap proofs that a key is unique, and keys that only SQL Server would find repeated."""

import re
from collections.abc import Sequence

from loader.catalog import Column, Table
from loader.destinations.sql import keys
from loader.destinations.sql.connection import Connection

_MOST_BITS = 2**27


def _as_sqlserver_compares(db: Connection, column: Column) -> str:
    name = db.quote(column.name)
    if column.type.family != "text" or column.type.is_number_as_text:
        return db.comparable(name, column.type)
    return (
        f"rtrim({name}, ' ')" if re.search("_cs_|_bin", column.collation or "", re.I) else f"lower(rtrim({name}, ' '))"
    )


def is_surely_unique(db: Connection, relation: str, table: Table, names: Sequence[str], memory: int) -> bool:
    """Proves the key unique by a bitmap or by hashes, which take far less memory than grouping by the key."""
    columns = list(map(table.column, names))
    key = ", ".join(_as_sqlserver_compares(db, column) for column in columns)
    if [column.type.family for column in columns] == ["integer"]:
        [(rows, low, high)] = db.query(f"SELECT COUNT(*), MIN({key}), MAX({key}) FROM {relation}")
        # The bitmap is copied several times, so it gets one bit for each byte of memory.
        if low is not None and high - low < min(_MOST_BITS, 64 * rows, memory):
            bits = f"bit_count(bitstring_agg(CAST({key} AS bigint), ({low})::bigint, ({high})::bigint))"
            return db.query(f"SELECT {bits} FROM {relation}") == [(rows,)]
    # Unlike COUNT(DISTINCT), this can spill to disk.
    return not db.query(f"SELECT 1 FROM {relation} GROUP BY hash({key}) HAVING COUNT(*) > 1 LIMIT 1")


def near_repeats(db: Connection, relation: str, table: Table, names: Sequence[str]) -> list[str]:
    columns = list(map(table.column, names))
    if all(column.type.family != "text" for column in columns):
        return []
    examples = keys.repeated(db, relation, ", ".join(_as_sqlserver_compares(db, column) for column in columns))
    cause = "SQL Server ignores letter case and trailing blanks, so it would find"
    return [f"{cause} the key ({', '.join(names)}) repeated: {examples}"] if examples else []
