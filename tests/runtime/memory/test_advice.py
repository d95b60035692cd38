"""A table that runs short of memory names a limit with which it loads."""

import re


def advised_limit(project, limit):
    error = project.load("--table", "T", "--memory-limit", limit, code=1)["T"]["error"]
    return re.search(r"Raise --memory-limit to (\d+M)", error)[1]


def test_an_index_that_cannot_spill(project):
    project.db.execute('CREATE TABLE {T} ("Id" varchar PRIMARY KEY)')
    (project.folder / "t.csv").write_text("Id\n" + "".join(f"{n * 2654435761 % 2**32:<60x}|\n" for n in range(400_000)))
    limit = advised_limit(project, "220M")
    assert project.load("--memory-limit", limit)["T"]["rows"] == 400_000


def test_a_lookup(project):
    source = '{ file = "names.json.zstd", columns = "Id int, Name varchar(max)" }'
    lookup = f'{{ type = "lookup", source = {source}, on = "Id" }}'
    project.schema("CREATE TABLE T (Id int, Name varchar(max))", f"[tables.T]\ntransforms = [{lookup}]")
    project.file("T", [{"Id": 7}])
    project.file("Names", [{"Id": n, "Name": "x" * 10_000} for n in range(1000)])
    project.load("--table", "T", "--memory-limit", advised_limit(project, "310M"))
    assert project.db.rows("T") == [(7, "x" * 10_000)]
