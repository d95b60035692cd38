"""Long rows are published through stand-ins, and read in ranges, so that DuckDB never holds a vector of them."""

from dataclasses import replace

import duckdb
import pytest

from loader import DuckDB
from loader.catalog import TableName
from loader.catalog.model import Selection
from loader.contracts import Reference
from loader.destinations.duckdb import long_rows, reader
from loader.destinations.duckdb.dialect import DuckDialect
from loader.errors import DataError, TargetError, short_of
from tests.destinations.sql.staging import Staging

SCHEMA = """
CREATE TABLE T (
    Id int IDENTITY(10, 10) PRIMARY KEY, K int NOT NULL, Boss int, BossId int REFERENCES T (Id),
    Body nvarchar(max), Photo varbinary(max), Kind varchar(99) NOT NULL DEFAULT 'plain', Code int UNIQUE
)
"""
TO_ITSELF = Reference("BossId", TableName("dbo", "T"), "Id", (("K", "Boss"),))


def row(key, letter, **more):
    return {"K": key, "Boss": 1, "Body": letter and letter * 3000, "Photo": None, "Code": key, **more}


def history(folder):
    """The counts and the rows after each of several loads, and the size of the table's largest row group."""
    folder.mkdir()
    staging, seen = Staging(DuckDialect(folder / "t.duckdb", False), folder, SCHEMA), []
    merge = {"mode": "merge", "natural_key": ("K",), "update_columns": ("Body", "BossId")}
    for rows, options in [
        ([row(n, "aab"[n % 3], Photo=bytes([n]) * 2000) for n in range(1, 7)], {}),
        ([row(7, "é"), row(8, None), row(9, "")], {"mode": "append"}),
        ([row(2, "b"), row(3, "z"), row(8, "a"), row(11, "n"), row(1, "a")], {**merge, "delete_missing": True}),
    ]:
        seen.append((staging.load("T", rows, references=(TO_ITSELF,), **options).counts, staging.rows("T")))
    with pytest.raises(DataError, match="duplicate"):
        staging.load("T", [row(12, "q", Code=1)], mode="append", references=(TO_ITSELF,))
    assert staging.rows("T") == seen[-1][1]
    assert not [name for name in staging.session.dialect.table_names() if "successor" in name.name]
    return seen, staging.db.query("SELECT MAX(count) FROM pragma_storage_info('T') WHERE column_name = 'K'")[0][0]


def test_stand_ins_give_the_same_rows_and_keep_row_groups_short(tmp_path, monkeypatch):
    plain, _ = history(tmp_path / "plain")
    monkeypatch.setattr(long_rows, "_ENGINE_SHARE", 2**30)
    monkeypatch.setattr(long_rows, "_MOST_PAGE_BYTES", 7000)
    found, largest = history(tmp_path / "long")
    assert found == plain
    assert largest <= 2


def test_a_page_that_does_not_fit_is_halved(tmp_path, monkeypatch):
    copy = long_rows.LongRows._copy

    def two_at_most(self, between):
        first, last = map(int, between.split()[1::2])
        if last - first > 1:
            raise short_of(TargetError("out of memory"), "embedded")
        copy(self, between)

    monkeypatch.setattr(long_rows, "_ENGINE_SHARE", 2**30)
    monkeypatch.setattr(long_rows.LongRows, "_copy", two_at_most)
    staging = Staging(DuckDialect(tmp_path / "t.duckdb", False), tmp_path, "CREATE TABLE T (Id int IDENTITY, B text)")
    staging.load("T", [{"B": letter * 3000} for letter in "abcde"])
    assert staging.rows("T") == [(number, letter * 3000) for number, letter in enumerate("abcde", 1)]


def test_long_rows_after_short_ones_are_read_in_batches_of_a_bounded_size(tmp_path, monkeypatch):
    db = DuckDialect(tmp_path / "t.duckdb", False).db
    db.execute("CREATE TABLE t AS SELECT n, repeat('x', if(n < 500, 1, 10000)) AS body FROM range(530) AS r (n)")
    db.execute("CREATE VIEW v AS FROM t")
    db.close()
    monkeypatch.setattr(reader, "BATCH_BYTES", 50_000)
    table = TableName("dbo", "t")
    some = Selection("dbo", "t", ("n", "body"), "n > 509 OR n = 0")
    for what, numbers in [
        (table, range(530)),
        (replace(table, name="v"), range(530)),
        ("FROM t", range(530)),
        (some, [0, *range(510, 530)]),
    ]:
        batches = list(DuckDB(tmp_path / "t.duckdb").read(what))
        assert [n for batch in batches for n in batch.column("n").to_pylist()] == list(numbers)
        assert max(batch.nbytes for batch in batches) < 62_000


def test_only_the_positions_of_wide_rows_are_sorted_to_give_out_ids(tmp_path, monkeypatch):
    staging = Staging(DuckDialect(tmp_path / "t.duckdb", False), tmp_path, "CREATE TABLE T (Id int IDENTITY, B text)")
    staged = staging.stage("T", [{"B": letter * 600} for letter in "cab"])
    staging.db.execute(f"UPDATE {staging.db.relation(staged.stage.name)} SET __position = 2 - __position")
    assert staging.session.dialect.can_sort(staged)
    assert not staging.session.dialect.can_sort(replace(staged, rows=10**6))
    monkeypatch.setattr(DuckDialect, "can_sort", lambda *_: False)
    staging.session.publish([staged])
    assert [(number, text[0]) for number, text in staging.rows("T")] == [(1, "b"), (2, "a"), (3, "c")]


@pytest.mark.parametrize(("kind", "is_vacuumed"), [("varchar(50)", True), ("varchar(8000)", False), ("xml", False)])
def test_a_merge_joins_row_groups_only_where_no_table_can_have_long_rows(tmp_path, kind, is_vacuumed):
    schema = f"CREATE TABLE A (K int, V int); CREATE TABLE T (B {kind})"
    staging = Staging(DuckDialect(tmp_path / "t.duckdb", False), tmp_path, schema)
    for value in (1, 2):
        staging.load("A", [{"K": 1, "V": value}], mode="merge", natural_key=("K",))
    assert staging.db.query("SELECT current_setting('max_vacuum_tasks') > 0") == [(is_vacuumed,)]


@pytest.mark.skipif(duckdb.__version__.startswith("1."), reason="triggers came with DuckDB 2")
def test_a_table_that_another_tables_trigger_writes_to_is_appended_to_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(long_rows, "_ENGINE_SHARE", 2**30)
    staging = Staging(DuckDialect(tmp_path / "t.duckdb", False), tmp_path, "CREATE TABLE T (B text)")
    staging.load("T", [{"B": "a"}])
    staging.db.execute("CREATE TABLE P (K int)")
    staging.db.execute("CREATE TRIGGER note AFTER INSERT ON P FOR EACH STATEMENT INSERT INTO T VALUES ('noted')")
    staging.load("T", [{"B": "b" * 3000}], mode="append")
    assert staging.rows("T") == [("a",), ("b" * 3000,)]


def test_a_stand_in_does_not_bring_back_an_orphans_cleared_key(tmp_path, monkeypatch):
    monkeypatch.setattr(long_rows, "_ENGINE_SHARE", 2**30)
    schema = "CREATE TABLE T (Code varchar(99) PRIMARY KEY, Boss varchar(99) REFERENCES T (Code), B text)"
    staging = Staging(DuckDialect(tmp_path / "t.duckdb", False), tmp_path, schema)
    staging.load("T", [{"Code": code, "Boss": boss, "B": code * 3000} for code, boss in ("az", "ba")], orphans="null")
    assert staging.rows("T") == [("a", None, "a" * 3000), ("b", "a", "b" * 3000)]
