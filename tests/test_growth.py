"""Work grows in step with the tables and the columns. Calls are counted, since times would depend on the machine."""

import cProfile
import pstats
from contextlib import closing, redirect_stdout
from io import StringIO

import pytest

from loader.catalog import TableName
from loader.catalog.graph import cycles, groups, parents_of
from loader.catalog.tsql import parse_script
from loader.cli.plan import plan
from loader.contracts import STAGE_PREFIX, RunContext, Stage, Staged
from loader.destinations.address import destination_for
from loader.destinations.duckdb.connection import DuckConnection
from loader.destinations.sql.defaults import spelled_defaults
from loader.destinations.sql.deferred import Step, StepQueue
from loader.extract.destination import CacheDestination
from loader.runtime import pickling

SERVERS = ("postgres", "sqlserver")


def calls(work):
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls


def assert_in_step(count_at, size):
    """Fixed costs cancel out. Were the work quadratic, the last difference would be up to twice as large."""
    count_at(2)  # This makes the imports.
    first, second, third = (count_at(size * times) for times in (1, 2, 4))
    assert third - second < 2.06 * (second - first)


def script(shape, size):
    if shape == "wide":
        return f"CREATE TABLE t0 (id int PRIMARY KEY, {', '.join(f'c{n} int NULL' for n in range(size * 5))})"
    step = {"chain": 1, "pairs": 2}[shape]
    keys = [f"REFERENCES t{n - 1}" if n and (n + 1) % step == 0 else "" for n in range(size)]
    return "".join(f"CREATE TABLE t{n} (id int PRIMARY KEY, p int DEFAULT 1 {keys[n]});" for n in range(size))


@pytest.mark.parametrize("shape", ["chain", "wide"])
def test_planning(shape, tmp_path):
    def count_at(size):
        (folder := tmp_path / str(size)).mkdir()
        (folder / "schema.sql").write_text(script(shape, size))
        for number in range(1 if shape == "wide" else size):
            (folder / f"t{number}.json").write_text("[]")
        flags = [f"--cache-dir={folder}", f"--schema={folder / 'schema.sql'}", f"--target=duckdb:///{folder}/t.duckdb"]
        with redirect_stdout(StringIO()):
            return calls(lambda: plan.main(flags, standalone_mode=False))

    assert_in_step(count_at, 15)


def test_a_long_chain_needs_no_recursion_and_only_its_loops_are_cycles():
    graph = {number: [number - 1] if number else [] for number in range(5000)}
    assert groups(graph) == [list(range(5000))]
    graph[10].append(12)
    graph[13].append(4000)
    assert sorted(map(sorted, cycles(graph))) == [[10, 11, 12], list(range(13, 4001))]


@pytest.mark.parametrize("target", ["duckdb", *(pytest.param(name, marks=pytest.mark.slow) for name in SERVERS)])
def test_publishing_a_group_reads_nothing_about_other_tables(target, request, tmp_path):
    destination, fetched = destination_for(request.getfixturevalue(target).target), []
    with closing(destination.open(RunContext("run", tmp_path))) as session:
        tables, query = session.catalog(parse_script(script("pairs", 8))), session.db.query
        session.db.query = lambda *arguments: fetched.extend(rows := query(*arguments)) or rows
        counts = []
        for names in groups(parents_of(tables)):
            own = map(tables.tables.get, names)
            stages = [Stage(TableName("dbo", f"{STAGE_PREFIX}{table.name}"), table, table.columns) for table in own]
            group = [Staged(session.stage(stage), 0, "") for stage in stages]
            fetched.clear()
            session.publish(group)
            counts.append(len(fetched))
    assert len(set(counts[1:])) == 1, counts


def test_duckdb_spells_one_tables_defaults_as_it_spells_them_all(tmp_path):
    table = TableName("dbo", "it's a.b")
    with closing(DuckConnection.open(tmp_path / "t.duckdb")) as db:
        columns = "a int DEFAULT 1 + 1, b text DEFAULT 'x', c AS (a * 2), d timestamp DEFAULT now(), e int DEFAULT NULL"
        db.execute(f"CREATE TABLE {db.relation(table)} ({columns}, f int)")
        assert db.defaults_of(table) == spelled_defaults(db)[table]


def test_the_steps_of_tables_that_lack_their_rows_are_not_searched(tmp_path):
    def count_at(size):
        queue, names = StepQueue(None, RunContext("", tmp_path), 0), [TableName("dbo", f"t{n}") for n in range(size)]
        queue.add([Step(name, []) for name in names], names)
        return calls(lambda: [queue.take([name]) for name in names])

    assert_in_step(count_at, 10)


def test_an_extracts_jobs_do_not_carry_the_names_of_all_its_files(tmp_path):
    names = {TableName("dbo", f"t{number}"): f"t{number}.json.zstd" for number in range(9)}
    assert len(pickling.dumps(CacheDestination(tmp_path, names))) == len(pickling.dumps(CacheDestination(tmp_path, {})))
