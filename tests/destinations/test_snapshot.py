import pickle
import subprocess
import sys
from contextlib import closing

import pytest

from loader import DatabaseSource, DuckDB, Postgres, SqlServer
from loader.catalog import TableName
from loader.contracts import ReadLimits
from loader.destinations.snapshot import snapshot
from loader.errors import TargetError


def test_postgresql_is_read_as_it_was(postgres):
    table = TableName.parse("t")
    with closing(postgres.connect()) as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS n; CREATE MATERIALIZED VIEW v AS SELECT 1; SET lock_timeout = 1")
        with snapshot(Postgres(postgres.target), [TableName.parse("v"), table]) as taken:
            db.execute("UPDATE t SET n = 2")
            with pytest.raises(TargetError, match="lock timeout"):
                db.execute("TRUNCATE t")
            database = pickle.loads(pickle.dumps(taken.database))
            assert (list(database.read(table)), taken.warning) == ([{"n": 1}], "")
            for query, value in ("TABLE t", "1"), ("SELECT ARRAY[n] AS n FROM t", ["1"]):  # in a block, and singly
                [chunk] = DatabaseSource(database, query=query).chunks(ReadLimits())
                assert list(chunk.format.records(chunk.data)) == [{"n": value}]
        db.execute("SET lock_timeout = '30s'; TRUNCATE t")  # The server frees the lock a moment after the close.


def test_a_duckdb_file_cannot_be_written_meanwhile(duckdb, tmp_path):
    duckdb.connect().close()
    path = tmp_path / "test.duckdb"
    with snapshot(DuckDB(path)) as taken:
        assert list(taken.database.read("SELECT 1")) and not taken.warning
        writer = [sys.executable, "-c", "import duckdb, sys; duckdb.connect(sys.argv[1])", path]
        assert subprocess.run(writer, capture_output=True, check=False).returncode


def test_a_sql_server_database_that_can_change_gets_a_warning(sqlserver):
    with snapshot(SqlServer(sqlserver.target)) as taken:
        assert "not read at one moment" in taken.warning
        assert list(taken.database.read("SELECT 1 AS n")) == [{"n": 1}]
