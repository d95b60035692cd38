from datetime import datetime
from decimal import Decimal

import duckdb

from loader import DatabaseSource, DuckDB, MemoryDestination, Pipeline


def test_a_table_and_a_query_from_a_live_database(anywhere):
    definition = "(Id int, Price decimal(38,10), Seen datetime2(6), Data varbinary(3))"
    anywhere.schema(f"CREATE TABLE T {definition} CREATE TABLE Q {definition}")
    price = "1234567890123456789012345678.0123456789"
    anywhere.file(
        "T", [{"Id": n, "Price": price, "Seen": "0001-01-01T00:00:00.000001", "Data": "AAE="} for n in range(3000)]
    )
    anywhere.load()
    anywhere.env["FROM"] = anywhere.db.target
    anywhere.config("""
        tables.T.source = { type = "database", connection = "${FROM}", table = "T" }
        tables.Q.source = {type = "database", connection = "${FROM}", query = 'SELECT "Id" FROM "T" WHERE "Id" < 2'}
    """)
    copy = f"duckdb:///{anywhere.folder / 'copy.duckdb'}"
    assert [table["rows"] for table in anywhere.load("--target", copy).values()] == [2, 3000]
    with duckdb.connect(anywhere.folder / "copy.duckdb") as db:
        rows = db.sql("SELECT * FROM T ORDER BY 1").fetchall()
    assert rows == [(n, Decimal(price), datetime(1, 1, 1, 0, 0, 0, 1), b"\0\1") for n in range(3000)]


def test_times_that_python_cannot_hold(tmp_path):
    query = "SELECT '2031-01-01 00:00:00.0000001'::timestamp_ns AS t, unnest(['2031-01-01', 'infinity']::date[]) AS d"
    memory, source = MemoryDestination(), DatabaseSource(DuckDB(tmp_path / "d.duckdb"), query=query)
    duckdb.connect(tmp_path / "d.duckdb").close()
    made = Pipeline.builder("T").source(source).destination(memory, columns="t datetime2, d date")
    assert made.options(max_rejects=1, reject_dir=tmp_path).build().run().refused == 1
    assert [row["t"].isoformat() for row in memory.rows()] == ["2031-01-01T00:00:00.0000001"]
