from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pytest

from loader.batches.columns import to_ipc
from loader.catalog.tsql import parse_script
from loader.contracts import MB, Allowance, Stage
from loader.destinations.duckdb.connection import DuckConnection
from loader.destinations.duckdb.writer import DuckWriter
from loader.errors import TargetError

[TABLE] = parse_script("CREATE TABLE T (n bigint)")
STAGE = Stage(TABLE.name, TABLE, TABLE.columns)
ROOMY = Allowance(batch_bytes=MB // 2, engine_bytes=256 * MB, threads=3)
ROWS = 700_000


@pytest.fixture
def db(tmp_path):
    with closing(DuckConnection.open(tmp_path / "t.duckdb")) as db:
        yield db


def fill(db, stage, allowance, rows=ROWS):
    """Returns how many connections the writer opened."""
    writer, opened, another = DuckWriter(db, allowance), [], db.another
    db.another = lambda: opened.append(1) or another()
    for start in range(0, rows, 35_000):
        writer.write(stage, to_ipc(pa.record_batch({"n": pa.arange(start, start + 35_000)})), 35_000)
    writer.flush(stage)
    return len(opened)


def test_a_large_stage_is_filled_through_several_connections(db):
    db.execute("CREATE TABLE T (n bigint)")
    assert fill(db, STAGE, ROOMY) == 3
    assert db.query("SELECT COUNT(*), COUNT(DISTINCT n), MAX(n) FROM T") == [(ROWS, ROWS, ROWS - 1)]


@pytest.mark.parametrize(
    ("stage", "allowance", "rows"),
    [
        (replace(STAGE, ordered=True), ROOMY, ROWS),
        (STAGE, replace(ROOMY, engine_bytes=48 * MB), ROWS),
        (STAGE, ROOMY, 105_000),
    ],
    ids=["ordered", "little memory", "small"],
)
def test_other_stages_take_one_connection_and_keep_their_order(db, stage, allowance, rows):
    db.execute("CREATE TABLE T (n bigint)")
    assert fill(db, stage, allowance, rows) == 1
    assert db.query("SELECT COUNT(*) FILTER (n = rowid) FROM T") == [(rows,)]


def test_a_failure_on_another_thread_fails_the_stage(db):
    db.execute(f"CREATE TABLE T (n bigint CHECK (n <> {ROWS - 1}))")
    with pytest.raises(TargetError, match="CHECK"):
        fill(db, STAGE, ROOMY)
    assert db.query("SELECT COUNT(*) FROM T") == [(0,)]


def test_the_memory_limit_is_set_again_only_if_it_may_have_changed(db):
    sent, execute = [], db.execute
    db.execute = lambda sql: sent.append(sql) or execute(sql)
    for size in (64, 64, 80, 80):
        db.allow(size * MB, 1)
    db.forget()  # as after a user's script
    db.allow(80 * MB, 1)
    assert sum("memory_limit" in sql for sql in sent) == 3
