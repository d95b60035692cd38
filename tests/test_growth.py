"""Work grows in step with the tables and the columns. Calls are counted, since times would depend on the machine."""

import cProfile
import pstats
from contextlib import redirect_stdout
from io import StringIO

import pytest

from loader.catalog.graph import cycles, groups
from loader.cli.plan import plan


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
    parents = {"chain": range(-1, size), "star": [-1] + [0] * size, "pairs": [n % 2 * n - 1 for n in range(size)]}[
        shape
    ]
    keys = [f"REFERENCES t{parent}" if parent >= 0 else "" for parent in parents]
    return "".join(f"CREATE TABLE t{n} (id int PRIMARY KEY, p int DEFAULT 1 {keys[n]});" for n in range(size))


@pytest.mark.parametrize("shape", ["chain", "star", "wide"])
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
