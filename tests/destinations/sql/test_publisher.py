"""The publisher's order of steps, and its checks, on an in-process DuckDB."""

from contextlib import closing
from dataclasses import replace

import pytest

from loader.catalog import TableName
from loader.destinations.duckdb.dialect import DuckDialect
from loader.destinations.sql.dialect import RestartTransaction
from loader.errors import ConnectionLost, DataError, TargetError
from loader.scripts import SqlScript
from tests.destinations.sql.staging import Staging

SCHEMA = """
CREATE TABLE P (id int IDENTITY PRIMARY KEY, code varchar(5) UNIQUE);
CREATE TABLE C (id int PRIMARY KEY, p int REFERENCES P (id));
CREATE TABLE U (id int PRIMARY KEY, p int);
ALTER TABLE U WITH NOCHECK ADD FOREIGN KEY (p) REFERENCES P (id);
"""


@pytest.fixture
def target(tmp_path):
    staging = Staging(DuckDialect(tmp_path / "t.duckdb", read_only=False), tmp_path, SCHEMA)
    with closing(staging.session):
        staging.load("P", [{"id": 1, "code": "a"}])
        staging.load("C", [{"id": 1, "p": 1}])
        staging.load("U", [{"id": 1, "p": 1}])
        yield staging


def assert_untouched(target):
    assert [target.rows(name) for name in "PCU"] == [[(1, "a")], [(1, 1)], [(1, 1)]]
    assert {load.rows for load in target.session.history().values()} == {1}


def test_every_step_comes_in_order_inside_one_transaction(target, monkeypatch):
    scripts = {"before": (SqlScript("SELECT 'before'"),), "after": (SqlScript("SELECT 'after'"),)}
    staged, sent, query = target.stage("P", [{"id": 2, "code": "b"}], mode="append", **scripts), [], target.db.query
    monkeypatch.setattr(target.db, "query", lambda sql, *values: sent.append(sql) or query(sql, *values))
    monkeypatch.setattr(target.session.dialect, "holds_lock", lambda: sent.append("lock") or True)
    target.session.announce_commits(lambda outcomes: sent.append("announce"))
    target.session.publish([staged])
    steps = [
        f"COUNT(*) FROM {target.db.relation(staged.stage.name)}",
        "BEGIN TRANSACTION",
        "lock",
        "'before'",
        '"U" AS c',  # The old orphans of the untrusted key are noted.
        'INSERT INTO _loader_target."main"."P"',
        'COUNT(*) FROM _loader_target."main"."P"',
        '"U" AS c',
        "GROUP BY hash(",
        '"C" AS c',
        "'after'",
        'INSERT INTO _loader_target."main"."_loader_state"',
        "announce",
        "COMMIT",
    ]
    remaining = iter(sent)
    assert [step for step in steps if any(step in sql for sql in remaining)] == steps
    assert sent.count("COMMIT") == 1


@pytest.mark.parametrize(
    ("table", "rows", "mode", "message"),
    [
        ("P", [{"code": "b"}], "replace", "the ids of P would be generated afresh"),
        ("P", [{"id": 2, "code": "a"}], "append", "duplicate"),
        ("P", [{"id": 2, "code": "b"}], "replace", "orphans under"),
        ("C", [{"id": 2, "p": 9}], "append", r"orphans under .* of C: P has no row for \(9\)"),
        ("U", [{"id": 2, "p": 9}], "append", r"orphans under .* of U: P has no row for \(9\)"),
    ],
)
def test_a_failed_check_names_the_table_and_keeps_the_old_rows(target, table, rows, mode, message):
    with pytest.raises(DataError, match=f"{table}.json: {message}") as caught:
        target.load(table, rows, mode=mode)
    assert caught.value.table == TableName.parse(table).key
    assert_untouched(target)


def test_nothing_is_published_without_the_lock(target, monkeypatch):
    monkeypatch.setattr(target.session.dialect, "holds_lock", lambda: False)
    with pytest.raises(ConnectionLost, match="lost its lock"):
        target.load("C", [{"id": 2, "p": 1}])
    assert_untouched(target)


@pytest.mark.parametrize(("mode", "message"), [("append", "staging table holds 1"), ("replace", "should hold 2 rows")])
def test_a_stage_that_lost_rows_is_refused(target, mode, message):
    with pytest.raises(TargetError, match=message):
        target.session.publish([replace(target.stage("C", [{"id": 2, "p": 1}], mode=mode), rows=2)])
    assert_untouched(target)


@pytest.mark.parametrize(("tally", "loads"), [([None, None], False), ([5, 5], False), ([5, 6], True)])
def test_rows_that_a_count_misses_must_show_in_the_servers_tally(target, monkeypatch, tally, loads):
    staged, answers = target.stage("C", [{"id": 2, "p": 1}], mode="append"), iter(tally)
    monkeypatch.setattr(target.session.dialect, "insert", lambda *arguments: 1)
    monkeypatch.setattr(target.session.dialect, "stored_rows", lambda table: next(answers))
    if loads:
        assert target.session.publish([staged])[staged.table.name].counts["appended"] == 1
    else:
        with pytest.raises(TargetError, match="should hold 2 rows after the load, but holds 1"):
            target.session.publish([staged])


def test_a_restarted_transaction_keeps_nothing_of_the_first(target, monkeypatch):
    empty, dialect = target.session.dialect.empty, target.session.dialect

    def refuse_once(table):
        monkeypatch.setattr(dialect, "empty", empty)
        raise RestartTransaction

    monkeypatch.setattr(dialect, "empty", refuse_once)
    outcome = target.load("C", [{"id": 2, "p": 1}], before=(SqlScript('UPDATE "U" SET id = id + 1'),))
    assert (target.rows("C"), target.rows("U"), len(outcome.before)) == ([(2, 1)], [(2, 1)], 1)


def test_a_scratch_session_leaves_other_stages_and_the_state_table_alone(target, tmp_path):
    left = target.stage("C", [{"id": 2, "p": 1}]).stage.name
    scratch = Staging(target.session.dialect, tmp_path, "CREATE TABLE S (a int)", scratch_prefix="mine_")
    assert scratch.stage("S", [{"a": 1}]).stage.name.name == "_loader_stage_mine_1"
    scratch.load("S", [{"a": 1}])
    assert left in target.session.dialect.table_names()
    assert list(scratch.session.history()) == [TableName.parse("S")]
    assert_untouched(target)
    assert TableName.parse("S") not in target.session.history()
