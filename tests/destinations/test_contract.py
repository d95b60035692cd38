"""What every destination must do."""

import json
from datetime import datetime
from decimal import Decimal

import pytest

from loader.sample.tables import BENCHMARK
from loader.sample.writer import write_table
from tests.support import shared_data

FAMILY = """
CREATE TABLE Parent (Id int NOT NULL PRIMARY KEY, Name nvarchar(10) NULL)
CREATE TABLE Child (Id int NOT NULL PRIMARY KEY, ParentId int NULL CONSTRAINT FK_Child REFERENCES Parent (Id))
CREATE TABLE Loner (Id int NOT NULL)
"""


def write_family(project, generation):
    project.file("Parent", [{"Id": generation, "Name": "p"}])
    project.file("Child", [{"Id": 1, "ParentId": generation}])
    project.file("Loner", [{"Id": generation}])


def generations(db):
    return db.rows("Parent")[0][0], db.rows("Child")[0][1], db.rows("Loner")[0][0]


def test_chinook_loads_twice_with_its_sums_and_keys(anywhere):
    folder, db = shared_data("chinook"), anywhere.db
    expected = json.loads((folder / "expected.json").read_text())
    for _ in range(2):
        tables = anywhere.load("--cache-dir", folder, "--schema", folder / "schema.sql", "--writers", 3)
        assert {name: table["rows"] for name, table in tables.items()} == expected["row_counts"]
        for name, count in expected["row_counts"].items():
            assert db.query(f"SELECT COUNT(*) FROM {{{name}}}") == [(count,)]
        for formula, answer in expected["aggregates"].items():
            function, table, columns = formula[:-1].replace("(", ".").split(".")
            rows = db.query(f'SELECT "{columns.replace("*", chr(34) + "*" + chr(34))}" FROM {{{table}}}')
            values = [value for (value,) in rows]
            found = {
                "sum": sum,
                "min": lambda v: min(v).isoformat(),
                "max": lambda v: max(v).isoformat(),
                "total_characters": lambda v: sum(map(len, v)),
                "nulls": lambda v: v.count(None),
            }[function](values)
            assert found == type(found)(answer), formula
    if db.kind == "sqlserver":
        assert {table["write_method"] for table in tables.values()} == {"bulk_copy"}
        assert db.query("SELECT COUNT(*) FROM sys.foreign_keys WHERE is_disabled = 0") == [(11,)]


def test_each_fault_names_its_place_and_fails_only_its_group(anywhere):
    anywhere.schema(FAMILY)
    write_family(anywhere, 1)
    anywhere.load()
    faults = [
        ("Parent", [{"Id": 2}, {"Id": "x"}], 'parent.json.zstd, record 2, column Id: "x" does not fit int'),
        ("Parent", '[{"Id":2},{"Id":3},{"Id":]', "parent.json.zstd, record 3: not valid JSON"),
        ("Parent", [{"Id": 2}, {"Id": 7}, {"Id": 7}], "(Id) of Parent: (7) in 2 rows"),
        ("Child", [{"Id": 1, "ParentId": 99}], "Parent has no row for (99)"),
    ]
    for generation, (table, records, message) in enumerate(faults, 2):
        write_family(anywhere, 2)
        anywhere.file("Loner", [{"Id": generation}])
        anywhere.file(table, records)
        tables = anywhere.load(code=1)
        assert message in tables[table]["error"]
        assert message in anywhere.output.stderr
        assert [tables[name]["status"] for name in ("Parent", "Child", "Loner")] == ["failed", "failed", "loaded"]
        assert generations(anywhere.db) == (1, 1, generation)
    assert not anywhere.db.stages()


def test_a_table_outside_the_run_is_not_orphaned(anywhere):
    anywhere.schema(FAMILY)
    write_family(anywhere, 1)
    anywhere.load()
    anywhere.file("Parent", [{"Id": 2}])
    assert "fk_child" in anywhere.load("--table", "Parent", code=1)["Parent"]["error"].lower()
    anywhere.file("Parent", [{"Id": 1}, {"Id": 2}])
    anywhere.load("--table", "Parent")
    assert anywhere.db.rows("Parent") == [(1, None), (2, None)]


def test_identity_and_null_are_kept_as_written(anywhere):
    anywhere.schema("CREATE TABLE T (id int IDENTITY PRIMARY KEY, q int NULL DEFAULT 5)")
    anywhere.file("T", [{"id": 40, "q": None}])
    anywhere.load()
    assert anywhere.db.rows("T") == [(40, None)]
    if anywhere.db.kind != "duckdb":
        anywhere.db.execute('INSERT INTO {T} ("q") VALUES (1)')
        assert anywhere.db.rows("T") == [(40, None), (41, 1)]


def test_columns_that_no_record_has_are_left_to_the_database(anywhere):
    anywhere.schema(
        "CREATE TABLE T (id int IDENTITY(10,5) PRIMARY KEY, n int, q decimal(4,1) NOT NULL DEFAULT ((2.5)), "
        "made datetime NOT NULL DEFAULT getdate(), pad varchar(200))"
    )
    anywhere.file("T", [{"n": n, "pad": "x" * 200} for n in range(15_000)])
    for _ in range(2):
        assert anywhere.load()["T"]["absent_columns"] == ["id", "q", "made"]
        rows = anywhere.db.rows("T")
        assert [row[:3] for row in rows] == [(10 + 5 * n, n, Decimal("2.5")) for n in range(15_000)]
        assert rows[0][3] > datetime(2020, 1, 1)
    anywhere.file("T", [{"n": 1}, {"n": 2, "id": 3}])
    assert "1 of 2 records have no id" in anywhere.load(code=1)["T"]["error"]


def test_fresh_ids_are_refused_under_rows_outside_the_run(anywhere):
    anywhere.schema(FAMILY.replace("Parent (Id int NOT", "Parent (Id int IDENTITY NOT"))
    write_family(anywhere, 1)
    anywhere.load()
    anywhere.file("Parent", [{"Name": "other"}])
    assert "Load Child in the same run" in anywhere.load("--table", "Parent", code=1)["Parent"]["error"]
    assert anywhere.db.rows("Parent") == [(1, "p")]


def test_widths_and_keys_hold_without_the_scripts(anywhere):
    anywhere.schema(FAMILY)
    write_family(anywhere, 1)
    anywhere.load()
    (anywhere.folder / "config.toml").unlink()
    anywhere.file("Parent", [{"Id": 1, "Name": "x" * 11}])
    assert "11 characters long" in anywhere.load(code=1)["Parent"]["error"]
    anywhere.file("Parent", [{"Id": 5}])
    assert "orphans" in anywhere.load(code=1)["Child"]["error"]
    anywhere.file("Child", [])
    anywhere.load()
    assert (anywhere.db.rows("Parent"), anywhere.db.rows("Child")) == ([(5, None)], [])


def test_a_table_that_the_user_made_rules_over_the_scripts(anywhere):
    anywhere.db.execute(
        'CREATE TABLE {T} ("a" int NOT NULL PRIMARY KEY, "b" varchar(5))', "INSERT INTO {T} VALUES (1, 'old')"
    )
    anywhere.schema("CREATE TABLE T (a int NOT NULL, c int)")
    anywhere.file("T", [{"a": 1, "b": "new", "c": 3}])
    assert anywhere.load()["T"]["ignored_keys"] == ["c"]
    assert "c is only in the scripts" in anywhere.output.stderr
    assert anywhere.db.rows("T") == [(1, "new")]


@pytest.mark.parametrize("anywhere", ["duckdb", "postgres"], indirect=True)
@pytest.mark.parametrize("index", [[], ['CREATE INDEX ix ON {T} ("a")']])
def test_a_table_that_the_user_made_keeps_its_default_over_many_runs(anywhere, index):
    anywhere.db.execute('CREATE TABLE {T} ("a" int, "b" int NOT NULL DEFAULT (2 + 3))', *index)
    anywhere.file("T", [{"a": 1}])
    for _ in range(3):
        anywhere.load()
    assert anywhere.db.rows("T") == [(1, 5)]


def test_awkward_names_stay_names(anywhere):
    anywhere.schema("""CREATE TABLE [my s].[Order; --x] ([a "b"] int PRIMARY KEY, [it's 5%?] int, [select] int)""")
    anywhere.file("Order; --x", [{'a "b"': 1, "it's 5%?": 2, "SELECT": 3}])
    for _ in range(2):
        anywhere.load()
    assert anywhere.db.rows("my s/Order; --x") == [(1, 2, 3)]


def test_skip_unchanged_loads_only_what_differs(anywhere):
    def loaded(code=0):
        return [name for name, t in anywhere.load("--skip-unchanged", code=code).items() if t["status"] == "loaded"]

    anywhere.schema(FAMILY)
    write_family(anywhere, 1)
    anywhere.file("Child", [{"Id": "bad"}])
    assert loaded(code=1) == ["Loner"]
    write_family(anywhere, 1)
    assert loaded() == ["Child", "Parent"]
    assert loaded() == []
    anywhere.db.execute("DELETE FROM {Child}")
    anywhere.file("Loner", [{"Id": 2}])
    anywhere.config("tables.Parent.columns.Name.truncate = true")
    assert loaded() == ["Child", "Loner", "Parent"]


def test_verify_names_the_column_with_one_changed_digit(anywhere):
    anywhere.schema(BENCHMARK.create())
    write_table(anywhere.folder, BENCHMARK, 5000)
    anywhere.load()
    assert "1 passed" in anywhere.run("verify").stdout
    anywhere.db.execute('UPDATE {WorkOrderTime_Curr} SET "Hours" = "Hours" + 0.0001 WHERE "UniqueID" = 10004000')
    assert anywhere.run("verify", code=1).stderr.endswith("in column Hours\n")
