"""Creating, swapping and dropping DuckDB files."""

import os
import subprocess
import sys
from contextlib import closing

import duckdb
import psutil
import pytest

from loader.catalog import TableName
from loader.contracts.server import Busy, Contents
from loader.destinations.duckdb import DuckDB
from loader.errors import TargetError

SWAP = [("dev", "dev__swap"), ("dev__next", "dev")]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links and file modes")


def execute(file, sql):
    with closing(duckdb.connect(file)) as db:
        return db.execute(sql).fetchall()


def leave_in_log(file, sql):
    """Commits as a program does that is killed before its checkpoint."""
    execute(file, f"PRAGMA disable_checkpoint_on_shutdown; {sql}")
    assert os.path.exists(f"{file}.wal")


@pytest.mark.slow
@posix_only
def test_a_swap_through_a_link_keeps_logged_rows_the_mode_and_defaults(tmp_path):
    (folder := tmp_path / "real").mkdir()
    (link := tmp_path / "link.duckdb").symlink_to(live := folder / "dev.duckdb")
    leave_in_log(live, "CREATE TABLE t AS SELECT 'old'")
    live.chmod(0o640)
    for stale in ("dev__next", "dev__swap"):
        (folder / f"{stale}.duckdb.wal").write_bytes((folder / "dev.duckdb.wal").read_bytes())
    server = DuckDB(link).server(1)
    before = set(psutil.Process().children())
    server.create("dev__next")
    [child] = (one for one in set(psutil.Process().children()) - before if "duckdb.files" in one.cmdline()[-1])
    server.mark("dev__next")
    assert child.is_running()
    server.rest()
    assert not child.is_running()
    execute(
        folder / "dev__next.duckdb",
        "CREATE SEQUENCE ids; CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval('dev__next.main.ids'), n int); "
        "CREATE VIEW v AS FROM dev__next.main.t; CREATE MACRO m() AS TABLE FROM dev__next.t",
    )
    [warning] = server.copy_access("dev__next")
    assert "the macro m" in warning
    server.rename(SWAP)

    assert sorted(os.listdir(folder)) == ["dev.duckdb", "dev__swap.duckdb"]
    assert link.is_symlink() and live.stat().st_mode & 0o777 == 0o640
    assert execute(link, "INSERT INTO t (n) VALUES (5); FROM v") == [(1, 5)]
    assert server.contents("dev") == Contents(True, {TableName.parse("t"): 1})
    assert execute(folder / "dev__swap.duckdb", "FROM t") == [("old",)]


@pytest.mark.slow
def test_a_file_that_a_program_has_open_is_not_swapped(tmp_path):
    for name in ("dev", "dev__next"):
        execute(tmp_path / f"{name}.duckdb", f"CREATE TABLE t AS SELECT '{name}'")
    server = DuckDB(tmp_path / "dev.duckdb").server(0.05)
    with closing(duckdb.connect(tmp_path / "dev.duckdb", read_only=True)):
        with pytest.raises(TargetError, match=r"Another program has .*dev\.duckdb open"):
            server.rename(SWAP)
        server.refuse_running_load()
    with closing(duckdb.connect(tmp_path / "dev.duckdb")), pytest.raises(Busy, match="Another run or program"):
        server.refuse_running_load()
    with pytest.raises(TargetError, match="exists"):
        server.rename([("dev", "dev__swap"), ("dev__next", "dev__swap")])
    assert server.databases() == ["dev", "dev__next"]
    assert execute(tmp_path / "dev.duckdb", "FROM t") == [("dev",)]


@pytest.mark.slow
def test_a_file_that_is_no_database_is_a_strangers_and_duckdb_is_never_imported(tmp_path):
    (tmp_path / "dev__next.duckdb").write_text("Notes")
    program = (
        "import sys; from loader.destinations.duckdb import DuckDB; server = DuckDB(sys.argv[1]).server(1); "
        "found = server.contents('dev__next'); print(found.is_marked, *found.rows.values(), 'duckdb' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "dev.duckdb"], text=True)
    assert printed.split() == ["False", "1", "False"]


def test_the_lock_has_one_holder_and_leaves_no_file(tmp_path):
    first, second = (DuckDB(tmp_path / "dev.duckdb").server(1) for _ in range(2))
    (tmp_path / "dev.duckdb.loader-lock").write_text("a run that was killed" * 9)
    first.lock(0)
    with pytest.raises(Busy, match=rf"Another run is .* held by process {os.getpid()} on .*\d\. Wait"):
        second.lock(0)
    second.close()
    assert first.holds_lock() and not second.holds_lock() and first.databases() == []
    first.close()
    second.lock(0)
    second.close()
    assert os.listdir(tmp_path) == []
