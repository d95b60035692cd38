"""Two generations of three tables, so that a test can tell old rows, new rows and a mixture apart."""

import time

import psutil

SCHEMA = """
CREATE TABLE Parent (Id int NOT NULL PRIMARY KEY, Generation int, Pad varchar(200))
CREATE TABLE Child (Id int NOT NULL REFERENCES Parent (Id), Generation int, Pad varchar(200))
CREATE TABLE Loner (Id int NOT NULL, Generation int, Pad varchar(200))
"""
ROWS = {"Parent": 4000, "Child": 3000, "Loner": 30_000}


def write(project, generation):
    project.schema(SCHEMA)
    for table, rows in ROWS.items():
        project.file(table, [{"Id": n, "Generation": generation, "Pad": f"{n**7:0200}"} for n in range(rows)])


def held(project):
    """The generation of the two related tables, and of the lone one. Fails on any mixture."""
    found = {}
    for table, rows in ROWS.items():
        [(found[table], count, total)] = project.db.query(
            f'SELECT "Generation", COUNT(*), SUM(CAST("Id" AS bigint)) FROM {{{table}}} GROUP BY "Generation"'
        )
        assert (count, total) == (rows, sum(range(rows))), table
    assert found["Parent"] == found["Child"]
    return found["Parent"], found["Loner"]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def family(project):
    """Every live process that runs in the project's folder."""
    processes = psutil.process_iter(["cwd", "status"])
    return [p for p in processes if p.info["cwd"] == str(project.folder) and p.info["status"] != psutil.STATUS_ZOMBIE]


def assert_nothing_is_left(project):
    wait_until(lambda: not family(project), 10)
    assert not project.db.stages()
    assert not list((project.folder / "tmp").iterdir())
    assert not list(project.folder.glob("*.loader-tmp"))
