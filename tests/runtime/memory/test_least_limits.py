"""The limit that a refusal names does work for that job."""

import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from loader.contracts import MB, PublishOptions
from loader.destinations.duckdb import DuckDB
from loader.runtime.memory import budget, sizing


def least_limit(project, *command):
    refusal = project.run(*command, "--memory-limit", "1M", code=2).stderr
    return int(re.search(r"least that works for this run is --memory-limit (\d+)M", refusal)[1])


def test_a_load_keeps_to_the_least_limit(anywhere):
    anywhere.schema("CREATE TABLE T (Id int PRIMARY KEY, Name nvarchar(99))")
    anywhere.file("T", [{"Id": n, "Name": "é" * 99} for n in range(20_000)])
    least = least_limit(anywhere, "--all")
    assert anywhere.db.tables() == set()
    assert anywhere.load("--memory-limit", f"{least}M")["T"]["rows"] == 20_000
    if sys.platform == "linux":
        assert anywhere.report["peak_memory"] <= least * MB <= (256 if anywhere.db.kind == "duckdb" else 160) * MB


def test_a_wide_table_is_given_a_higher_limit_which_works(project):
    project.schema(f"CREATE TABLE T ({', '.join(f'c{n} varchar(20)' for n in range(200))})")
    project.file("T", [{f"c{n}": f"{row * 7919 + n:012x}" for n in range(200)} for row in range(3000)])
    assert (least := least_limit(project, "--all")) > 256
    assert project.load("--memory-limit", f"{least}M")["T"]["rows"] == 3000


def test_a_subset_names_the_limit_that_choosing_its_rows_needs(project):
    project.db.execute('CREATE TABLE {T} AS SELECT range AS "Id" FROM range(10)')
    command = ["extract", "--all", "--source", project.db.target, "--cache-dir", "small", "--where", "T: Id < 3"]
    least = least_limit(project, *command)
    assert "3 rows" in project.run(*command, "--memory-limit", f"{least}M").stderr


@pytest.mark.parametrize(("embedded", "limit"), [(True, 296), (False, 196)])
def test_a_limit_that_was_released_as_enough_still_takes_wide_tables_and_large_records(embedded, limit):
    engine = embedded * DuckDB.engine_memory(1000, True)
    needs = budget.Needs([embedded], [10**9], columns=1000, engine_bytes=engine, driver_bytes=8 * MB)
    for forks in (True, False):
        chosen = budget.fit(budget.most(4, 8, None, [embedded]), replace(needs, forks=forks), limit * MB)
        assert chosen.limits.record_bytes == 2 * MB


@pytest.mark.parametrize(("mode", "is_halved"), [("replace", True), ("merge", False)])
def test_the_least_limit_leaves_a_merge_the_memory_for_its_joins(mode, is_halved):
    output = SimpleNamespace(
        stage=SimpleNamespace(table=SimpleNamespace(columns=())), options=PublishOptions(mode=mode)
    )
    needs = budget.Needs([True], [MB], engine_bytes=sizing._engine_memory(output, DuckDB("unused.duckdb")))
    bounds = budget.most(2, None, None, [True])
    chosen = budget.fit(bounds, needs, budget.least_limit(bounds, needs))
    assert chosen.allowance.engine_bytes == (32 if is_halved else 64) * MB
