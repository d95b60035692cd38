from dataclasses import replace

from loader.contracts import MB, Allowance
from loader.destinations.duckdb.dialect import DuckDialect
from tests.destinations.sql.staging import Staging

ROWS = 3_000_000


def test_matches_that_outgrow_the_memory_are_still_counted(tmp_path):
    staging = Staging(DuckDialect(tmp_path / "t.duckdb", False), tmp_path, "CREATE TABLE T (K uniqueidentifier)")
    db, first = staging.db, [{"K": "0" * 32}]
    staging.load("T", first)
    staged = staging.stage("T", first, mode="merge", natural_key=("K",))
    db.execute(f"INSERT INTO T SELECT CAST(md5(n::text) AS uuid) FROM range(1, {ROWS}) AS r (n)")
    db.execute(f"INSERT INTO {db.relation(staged.stage.name)} SELECT K, rowid FROM T WHERE rowid > 0")
    db.allowance = Allowance(engine_bytes=64 * MB)
    [outcome] = staging.session.publish([replace(staged, rows=ROWS)]).values()
    assert outcome.counts["unchanged"] == ROWS
