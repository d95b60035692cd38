"""A NULL in a key matches a NULL, and does not make a join compare every pair of rows."""

from contextlib import closing

import pytest

from loader.catalog import MAX, SqlType
from loader.catalog.types import NativeType

# Each type with a value that could be taken for NULL, and another.
SQL_SERVER = {
    "bit": ("0", "1"),
    "int": ("0", "1"),
    "decimal": ("0", "1"),
    "money": ("0", "1"),
    "real": ("0", "1"),
    "date": ("'2000-01-01'", "'2001-01-01'"),
    "smalldatetime": ("'2000-01-01'", "'2001-01-01'"),
    "datetime2": ("'2000-01-01'", "'2001-01-01'"),
    "datetimeoffset": ("'2000-01-01'", "'2001-01-01'"),
    "time": ("'00:00:00'", "'01:00:00'"),
    "char": ("''", "'a'"),
    "nvarchar": ("''", "'a'"),
    "ntext": ("''", "'a'"),
    "varbinary": ("0x00", "0x01"),
    "uniqueidentifier": ("'00000000-0000-0000-0000-000000000000'", "'00000000-0000-0000-0000-000000000001'"),
}


def pairs(db, condition):
    return db.query(f"SELECT a.n, b.n FROM a JOIN b ON {condition} ORDER BY 1")


@pytest.mark.parametrize(
    ("left", "right", "values", "kind"),
    [
        ("varchar(9)", "text", ("''", "'a'"), SqlType("nvarchar", 9)),
        ("char(3)", "text", ("''", "'a '"), SqlType("nchar", 3)),
        ("smallint", "numeric", ("0", "1"), SqlType("int")),
        ("int[]", "int[]", ("'{}'", "'{1}'"), SqlType("x", MAX, native=NativeType("int[]", is_opaque=True))),
    ],
    ids=["text", "padded", "numbers", "arrays"],
)
def test_postgres_needs_no_nested_loop(postgres, left, right, values, kind):
    with closing(postgres.connect()) as db:
        for name, spelled in (("a", left), ("b", right)):
            db.execute(f"CREATE TABLE {name} (n int, k {spelled}, other int)")
            db.execute(f"INSERT INTO {name} VALUES (0, NULL), (1, {values[0]}), (2, {values[1]})")
        same = f"{db.same('a.k', 'b.k', kind, True)} AND {db.same('a.other', 'b.other', SqlType('int'), True)}"
        assert pairs(db, same) == [(0, 0), (1, 1), (2, 2)]
        db.execute("SET enable_nestloop = off")  # The planner still uses one where it has no other way.
        for joined in (f"LEFT JOIN b ON {same}", f"WHERE NOT EXISTS (SELECT 1 FROM b WHERE {same})"):
            plan = [line for (line,) in db.query(f"EXPLAIN SELECT * FROM a {joined}")]
            assert any("Cond:" in line and "a.k" in line and "a.other" in line for line in plan), plan


def test_on_sql_server_null_matches_only_null_in_every_type(sqlserver):
    kinds = {f"k{number}": SqlType.of(name) for number, name in enumerate(SQL_SERVER)}
    rows = enumerate([["NULL"] * len(kinds), *zip(*SQL_SERVER.values(), strict=True)])
    inserts = [f"VALUES ({n}, {', '.join(values)})" for n, values in rows]
    with closing(sqlserver.connect()) as db:
        for name in "ab":
            db.execute(f"CREATE TABLE {name} (n int, {', '.join(f'{k} {kind} NULL' for k, kind in kinds.items())})")
            for values in inserts:
                db.execute(f"INSERT INTO {name} {values}")
        for k, kind in kinds.items():
            assert pairs(db, db.same(f"a.{k}", f"b.{k}", kind, nulls=True)) == [(0, 0), (1, 1), (2, 2)], kind
