"""plan, preview and --limit."""

import json

from tests.support import shared_data


def chinook():
    return "--cache-dir", shared_data("chinook"), "--schema", shared_data("chinook") / "schema.sql"


def test_plan_on_chinook(project):
    assert "Basetype tables: Artist, Employee, Genre, MediaType, Playlist\n" in project.run("plan", *chinook()).stdout
    plan = json.loads(project.run("plan", "--json", *chinook()).stdout)
    [order] = plan["publish_groups"]
    assert all(
        order.index(parent) < order.index(name) for name, parents in plan["parents"].items() for parent in parents
    )
    assert (plan["staging_order"][0], plan["self_references"], plan["cycles"]) == ("Track", ["Employee"], [])


def test_keys_to_tables_outside_the_run_are_ignored_unless_parents_are_asked_for(project):
    project.schema(
        'CREATE TABLE ["P"] (Id int PRIMARY KEY) CREATE TABLE C (P int REFERENCES ["P"])',
        """tables.'"P"'.file = "c.json.zstd" """,
    )
    project.file("C", [])
    assert "Basetype tables: C\n" in project.run("plan", "--table", "C").stdout
    diagram = project.run("plan", "--mermaid", "--table", "C", "--with-parents").stdout
    assert diagram.split() == ["flowchart", "LR", 't0(["#34;P#34;"])', 't1["C"]', "t0", "-->", "t1"]


def test_preview_and_limit_stop_reading(project):
    project.schema(
        "CREATE TABLE T (n decimal(9,1), s text)",
        "tables.T.transforms = { type = 'mask', columns = 's', value = 'hidden' }",
    )
    project.file("T", json.dumps([{"n": n, "s": "private"} for n in range(100_000)])[:-9])
    lines = project.run("preview", "T").stdout.splitlines()
    assert [line.split() for line in (lines[1], lines[-1])] == [["decimal(9,1)", "text"], ["14.0", "hidden"]]
    assert project.load("--limit", 5000)["T"]["rows"] == 5000
    project.load(code=1)


def test_limit_brings_the_parents_that_keys_need(project):
    project.schema(
        "CREATE TABLE P (Id int PRIMARY KEY, Boss int REFERENCES P) CREATE TABLE C (Id int, P int REFERENCES P)"
    )
    project.file("P", [{"Id": n, "Boss": {90_000: 50, 50: 70_000, 1: 2}.get(n)} for n in range(100_000)])
    project.file("C", [{"Id": 0, "P": 90_000}, {"Id": 1, "P": None}, {"Id": 2, "P": 7}])
    project.load("--limit", 2)
    assert [row[0] for row in project.db.rows("P")] == [0, 1, 2, 50, 70_000, 90_000]
    assert project.db.rows("C") == [(0, 90_000), (1, None)]


def test_a_limited_chinook_keeps_its_keys(project):
    tables = project.load("--limit", 20, *chinook())
    assert (tables["InvoiceLine"]["rows"], tables["PlaylistTrack"]["rows"]) == (20, 20)
    assert 20 < tables["Track"]["rows"] <= 60
