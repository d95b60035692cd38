import json
import os
import sys
from decimal import Decimal

import pytest
import zstandard

from loader import __version__
from loader.sample.tables import BENCHMARK, TABLES
from loader.sample.writer import write_table


def test_the_sample_loads_and_a_second_run_replaces_it(project):
    project.run("sample", "--scale", 0.0002)
    for _ in range(2):
        tables = project.load("--workers", 8)
    assert tables.pop("StatusCode")["status"] == "no file"
    assert len(tables) == 21
    for name, table in tables.items():
        records = json.load(zstandard.open(project.folder / "sample" / f"{name.lower()}.json.zstd"))
        assert project.db.query(f"SELECT COUNT(*) FROM {{{name}}}") == [(len(records),)] == [(table["rows"],)]


def test_the_sample_does_not_overwrite_real_files(project):
    before = project.file("Branch", []).read_bytes()
    assert "not the sample's" in project.run("sample", "--cache-dir", ".", code=2).stderr
    assert (project.folder / "branch.json.zstd").read_bytes() == before


def test_the_smallest_table_and_the_largest(anywhere):
    anywhere.schema(TABLES[0].create() + BENCHMARK.create())
    files = [write_table(anywhere.folder, table, rows) for table, rows in ((TABLES[0], 35), (BENCHMARK, 30_000))]
    anywhere.load("--table", "branch", "--table", "WorkOrder*", "--writers", 3)
    for table, file in zip((TABLES[0], BENCHMARK), files, strict=True):
        records = json.load(zstandard.open(file), parse_float=Decimal)
        for record, row in zip(records, anywhere.db.rows(table.name), strict=True):
            for written, held in zip(record.values(), row, strict=True):
                assert held == (type(held).fromisoformat(written) if hasattr(held, "isoformat") else written)


def test_files_and_tables_that_do_not_pair_up(project):
    project.schema("CREATE TABLE a.T (x int) CREATE TABLE b.T (x int) CREATE TABLE Branch (x int)")
    project.file("a.T", [{"x": 1}])
    project.file("Brunch", [])
    tables = project.load()
    assert {name: table["status"] for name, table in tables.items()} == {
        "a.T": "loaded",
        "b.T": "no file",
        "Branch": "no file",
    }
    assert "brunch.json.zstd matches no table, and is not loaded. Did you mean Branch?" in project.output.stderr
    assert project.run("--config", "config.toml", "list").stdout.count("no file") == 2
    project.file("T", [])
    assert "a.t.json.zstd or b.t.json.zstd" in project.run("--all", code=2).stderr


def test_a_file_in_which_no_key_matches_fails(project):
    project.schema("CREATE TABLE T (x int)")
    project.file("T", [{"\x1b[2Jy": 1}])
    assert "no key matches" in project.load(code=1)["T"]["error"]
    assert "\x1b" not in project.output.stderr + project.output.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--workers", "2"], "--all or --table"),
        (["--table", "Brnch"], "Did you mean Branch?"),
        (["--table", "Branch"], "has no file for Branch"),
        (["--all", "--cache-dir", "nowhere"], "no cache folder nowhere"),
        (["--all", "--config", "nothing.toml"], "Cannot read nothing.toml"),
        (["lsit"], "No such command"),
    ],
)
def test_usage_errors_exit_2(project, arguments, message):
    project.schema("CREATE TABLE Branch (x int)")
    assert message in project.run(*arguments, code=2).stderr


def test_help_and_version(project):
    assert "python -m loader --all --workers 8" in project.run("--help").stdout
    assert __version__ in project.run("--version").stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_bars(project):
    import termios

    project.schema(BENCHMARK.create())
    write_table(project.folder, BENCHMARK, 200_000)
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    process = project.start("--all", stderr=theirs)
    os.close(theirs)
    shown = b""
    with pytest.raises((OSError, EOFError)):  # how the terminal says that the program has gone
        while data := os.read(ours, 4096):
            shown += data
        raise EOFError
    assert process.wait() == 0
    assert b"All tables (0/1)" in shown
    assert b"%|" in shown


def test_a_misplaced_target_is_not_repeated_with_its_password(project):
    for arguments in (["mssql://u:S3cret@h/db"], ["list", "Server=h;PWD=S3cret"]):
        assert "S3cret" not in project.run(*arguments, code=2).stderr
