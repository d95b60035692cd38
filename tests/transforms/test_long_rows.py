"""Transforms keep long values out of DuckDB, and bound the batches that they make in bytes."""

import pyarrow as pa
import pytest

from loader import Aggregate, CrossJoin, Distinct, Duplicate, Lookup, MemorySource, Multiply, Sort
from loader.batches import spool
from loader.batches.sizes import BATCH_BYTES, cuts, row_bytes
from loader.contracts import ReadLimits, StepContext
from loader.errors import LoaderError
from loader.transforms import engine, sort
from tests.transforms.spooling import gathered, spooled

COLUMNS = "K int, Body nvarchar(max), Photo varbinary(max)"
ROWS = [
    {
        "K": -n // 2,
        "Body": [None, "short", "é" * 2000, "x" * 40][n % 4],
        "Photo": bytes([n // 8]) * 3000 if n % 3 else None,
    }
    for n in range(24)
]


@pytest.fixture
def largest_in_duckdb(monkeypatch):
    sizes, digested = [0], engine.LongValues.digested

    def noting(*given):
        sizes.append(row_bytes(batch := digested(*given)).max())
        return batch

    monkeypatch.setattr(engine.LongValues, "digested", noting)
    return lambda: max(sizes)


def test_long_values_go_around_the_engine(tmp_path_factory, largest_in_duckdb):
    def through(transform, rows=ROWS):
        return gathered(tmp_path_factory.mktemp("t"), transform, rows, COLUMNS)

    assert through(Sort("K")) == sorted(ROWS, key=lambda row: row["K"])
    assert through(Distinct(), ROWS * 2) == ROWS
    lasts = through(Aggregate({"B": ("last", "Body"), "P": ("last", "Photo")}, by="K"))
    assert [(row["B"], row["P"]) for row in lasts] == [(row["Body"], row["Photo"]) for row in [ROWS[23], *ROWS[22::-2]]]
    assert 0 < largest_in_duckdb() < 300


def test_a_group_for_a_function_is_judged_by_its_bytes(tmp_path):
    rows = [{"K": 1, "Body": "x" * 2**20}] * 12
    with pytest.raises(LoaderError, match="a group of 12 rows"):
        gathered(tmp_path, Aggregate({"N": (len, "int")}), rows, COLUMNS, ReadLimits(engine_bytes=20 * 2**20))


def test_rows_that_are_made_longer_or_repeated_come_in_bounded_batches(tmp_path):
    long, other = "x" * 2**19, MemorySource([], "K2 int, Long nvarchar(max)")
    for name in "ab":
        (tmp_path / name).mkdir()
    ours = spooled(tmp_path / "a", [{"K": 1}] * 19 + [{"K": 1, "Body": long}], COLUMNS)
    theirs = spooled(tmp_path / "b", [{"K2": 1, "Long": long}], other.columns)
    for transform, count in [
        (Lookup(other, {"K": "K2"}), 20),
        (CrossJoin(other), 20),
        (Duplicate(19), 400),
        (Multiply(lambda row: [{"Body": long}]), 20),
    ]:
        apply = transform.start(StepContext(ours.columns, other=theirs, memory=2**24))
        batches = list(apply(spool.whole(ours), None))
        assert sum(map(len, batches)) == count
        assert max(batch.nbytes for batch in batches) < BATCH_BYTES + 2**20


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())]
)
def test_rows_are_measured_by_their_own_values(kind):
    batch = pa.record_batch({"a": pa.array(["skipped", "a", "b", "x" * 99, "x" * 99, "c"], kind)})[1:]
    assert list(cuts(row_bytes(batch), 100)) == [slice(0, 2), slice(2, 3), slice(3, 4), slice(4, 5)]


@pytest.mark.parametrize("transform", [Sort("K"), Sort(key=lambda row: row["K"])])
def test_wide_rows_are_sorted_by_their_keys_alone(tmp_path, monkeypatch, largest_in_duckdb, transform):
    monkeypatch.setattr(sort, "longest_sortable", lambda *_: 100)
    monkeypatch.setattr(sort, "_BUCKETS_IN_MEMORY", ReadLimits().engine_bytes // 10_000)
    assert gathered(tmp_path, transform, ROWS, COLUMNS) == sorted(ROWS, key=lambda row: row["K"])
    assert 0 < largest_in_duckdb() < 50
