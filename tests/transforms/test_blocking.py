import random
from decimal import Decimal
from itertools import groupby, zip_longest

import pytest

from loader import Aggregate, Duplicate, MemoryDestination, MemorySource, MergeJoin, Sink, Sort, WholeTable
from loader.transforms.sort import sortable
from tests.transforms.harness import ROWS, agree, builder, error_of, through

OTHER = [{"Key": key, "Label": f"x{n}"} for n, key in enumerate([*range(2990, 3010), 5, 5, None])]


def nulls_first(value):
    return value is not None, value


def test_sort_by_columns():
    def answer(rows):
        by_score = sorted(rows, key=lambda row: nulls_first(row["Score"]), reverse=True)
        return sorted(by_score, key=lambda row: nulls_first(row["Team"]))

    agree(Sort(["Team", "Score"], descending="Score"), answer)


def test_sort_by_a_function():
    def key(row):
        return (row["Team"] or "").lower(), -abs(row["Score"] or 0)

    agree(Sort(key=key), lambda rows: sorted(rows, key=key))


def test_sortable_bytes_order_as_their_values_do():
    rng = random.Random(1)
    numbers = [0, 10, 100, -10, 0.5, Decimal("-0.50"), 10**30, float("-inf"), *(rng.uniform(-9, 9) for _ in range(20))]
    texts = ["", "a", "a\0", "a\0b", "ab", "é", "🦊"]
    keys = [(rng.choice(texts), rng.choice(numbers), rng.choice(texts))[: rng.randint(1, 3)] for _ in range(3000)]
    assert sorted(keys, key=sortable) == sorted(keys)


@pytest.mark.parametrize("by", [["Team"], []])
@pytest.mark.parametrize("custom", [False, True])
def test_aggregate(by, custom):
    def spread(rows):
        return sum(place * row["Id"] for place, row in enumerate(rows))

    values = {"N": "count", "Scored": ("count", "Score"), "Sum": ("sum", "Score"), "Ids": ("sum", "Id")}
    values |= {"Min": ("min", "Seen"), "Max": ("max", "Team"), "First": ("first", "Score"), "Last": ("last", "Seen")}

    def answer(rows):
        ordered = sorted(rows, key=lambda row: [nulls_first(row[name]) for name in by])
        groups = [(key, list(group)) for key, group in groupby(ordered, lambda row: {name: row[name] for name in by})]
        for key, group in groups if by else [({}, rows)]:
            known = {name: [row[name] for row in group if row[name] is not None] for name in ROWS[0]}
            yield key | {
                "N": len(group),
                "Scored": len(known["Score"]),
                "Sum": sum(known["Score"]) if group else None,
                "Ids": sum(known["Id"]) if group else None,
                "Min": min(known["Seen"], default=None),
                "Max": max(known["Team"], default=None),
                "First": group[0]["Score"] if group else None,
                "Last": group[-1]["Seen"] if group else None,
                **({"Spread": spread(group)} if custom else {}),
            }

    agree(Aggregate(values | ({"Spread": (spread, "bigint")} if custom else {}), by), answer)


def test_merge_join_by_position():
    blank = dict.fromkeys([*ROWS[0], *OTHER[0]])
    agree(
        MergeJoin(MemorySource(OTHER), how="full"),
        lambda rows: (blank | left | right for left, right in zip_longest(rows, OTHER, fillvalue={})),
    )


@pytest.mark.parametrize("how", ["inner", "left"])
@pytest.mark.parametrize("functions", [False, True])
def test_merge_join_by_key(how, functions):
    def match(left, right):
        return not functions or right["Label"] not in ("x1", "x20")

    def combine(left, right):
        return {"Label": right["Label"].upper() if right else "none"}

    def answer(rows):
        for left in rows:
            found = [right for right in OTHER if right["Key"] == left["Id"] and match(left, right)]
            for right in found or [None] * (how == "left"):
                yield left | (right or dict.fromkeys(OTHER[0])) | (combine(left, right) if functions else {})

    agree(MergeJoin(MemorySource(OTHER), {"Id": "Key"}, how, *([match, combine] if functions else [])), answer)


@pytest.mark.parametrize(
    "transform",
    [
        WholeTable(lambda rows: rows[::-3]),
        WholeTable(lambda t: t.take(list(range(len(t)))[::-3]) if len(t) else t, True),
    ],
)
def test_whole_table(transform):
    agree(transform, lambda rows: rows[::-3])


@pytest.mark.parametrize(
    "transform",
    [
        WholeTable(lambda rows: [{"Scor": 1}]),
        WholeTable(lambda table: {"Scor": [1]}, batch=True),
        MergeJoin(MemorySource(OTHER), combine=lambda left, right: {"Scor": 1}),
    ],
)
def test_a_column_that_was_not_declared_is_an_error(transform):
    assert "returned Scor, which is not one of its columns. Did you mean Score?" in error_of(ROWS[:2], transform)


def test_a_table_that_cannot_fit_is_refused_by_name():
    assert "WholeTable needs" in error_of(ROWS, Duplicate(300), WholeTable(list), memory_limit="600M")


def test_blocking_transforms_chain_and_copies_keep_their_order():
    steps = Duplicate(1), Sort("Id", descending=True), Aggregate({"Last": ("last", "Id"), "N": "count"})
    assert through(ROWS, *steps) == [{"Last": 0, "N": 6000}]


def test_a_group_whose_function_raises_goes_to_errors():
    memory = MemoryDestination()
    step = Aggregate({"Size": (lambda rows: len(rows[0]["Team"]), "int")}, "Team")
    assert builder(ROWS).transform(step, errors=Sink(memory, "Bad")).destination(memory).build().run().total_rows == 5
    [bad] = memory.rows("Bad")
    assert (bad["Team"], bad["Reason"].split(": ")[1]) == (None, "TypeError")
