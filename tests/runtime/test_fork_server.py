"""The command's workers are forked on Linux, and spawned if that fails."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")

RULES = """
import multiprocessing, os, signal

def note(row):
    return {"Spawned": multiprocessing.parent_process() is not None}

if os.path.exists("kill") and not os.path.exists("killed"):
    from loader.runtime import fork_server
    open("killed", "w").close()
    os.kill(fork_server.running.pid, signal.SIGKILL)
"""


def test_a_load_outlives_its_fork_server(project):
    # With `target`, the function is imported before any worker starts.
    also = 'also = [{ target = "duckdb:///copy.duckdb" }]'
    project.schema(
        "CREATE TABLE T (Spawned bit)",
        f'[tables.T]\n{also}\ntransforms = [{{ type = "map", function = "rules:note" }}]',
    )
    (project.folder / "rules.py").write_text(RULES)
    project.file("T", [{"Spawned": None}])
    project.load()
    assert project.db.rows("T") == [(False,)]

    (project.folder / "kill").touch()
    project.load()
    assert project.db.rows("T") == [(True,)]


def test_a_servers_driver_is_imported_once_for_all_workers(on_postgres):
    on_postgres.schema("CREATE TABLE T (a int)")
    on_postgres.file("T", [{"a": 1}])
    on_postgres.env["PYTHONPROFILEIMPORTTIME"] = "1"
    on_postgres.load()
    assert on_postgres.output.stderr.count(" psycopg\n") == 1
