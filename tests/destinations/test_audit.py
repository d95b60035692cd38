from tests.destinations.test_contract import FAMILY, write_family


def test_check_finds_bad_values_and_keys_with_no_database(project):
    project.env["LOADER_TARGET"] = "duckdb:///never-made.duckdb"
    project.schema(FAMILY + "CREATE TABLE Twice (Id int PRIMARY KEY)")
    write_family(project, 1)
    assert "3 passed" in project.run("check").stdout
    project.file("Child", [{"Id": 1, "ParentId": 9}])
    project.file("Loner", [{"Id": 1.5}])
    project.file("Twice", [{"Id": 4}, {"Id": 4}])
    errors = project.run("check", code=1).stderr
    assert [cause in errors for cause in ("no row for (9)", "not a whole number", "(4) in 2 rows")] == [True] * 3
    assert "1 passed" in project.run("check", "--table", "Child").stdout
    assert not list(project.folder.glob("*.duckdb"))


def test_verify_notices_missing_rows_and_swapped_values(project):
    project.schema("CREATE TABLE T (id int IDENTITY, a int, b varchar(5))")
    project.file("T", [{"a": 1, "b": ""}, {"a": 2, "b": None}])
    project.load()
    project.run("verify")
    project.db.execute("UPDATE T SET a = 3 - a")
    assert "in the wrong rows" in project.run("verify", code=1).stderr
    project.db.execute("DELETE FROM T WHERE a = 1")
    assert "gives 2 rows, and the target holds 1" in project.run("verify", code=1).stderr
