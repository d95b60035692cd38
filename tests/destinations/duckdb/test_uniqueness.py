from contextlib import closing

import pytest

from loader.catalog.tsql import parse_script
from loader.contracts import MB
from loader.destinations.duckdb.connection import DuckConnection
from loader.destinations.duckdb.uniqueness import is_surely_unique

MEMORY = 32 * MB


@pytest.mark.parametrize(
    ("kind", "value"),
    [("uniqueidentifier", "CAST(md5(n::text) AS uuid)"), ("bigint", "n * 60")],
    ids=["guid", "sparse"],
)
def test_keys_that_outgrow_the_memory_are_still_checked(tmp_path, kind, value):
    [table] = parse_script(f"CREATE TABLE T (k {kind})")
    with closing(DuckConnection.open(tmp_path / "t.duckdb")) as db:
        db.execute(f"CREATE TABLE T AS SELECT {value} AS k FROM range(2000000) AS numbers(n)")
        db.allow(MEMORY, 1)
        assert is_surely_unique(db, "T", table, ["k"], MEMORY)
        db.execute("INSERT INTO T SELECT MAX(k) FROM T")
        assert not is_surely_unique(db, "T", table, ["k"], MEMORY)
