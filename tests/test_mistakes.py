"""What a first try at a pipeline gets wrong. Each is a ConfigError that says what to write."""

import pytest

from loader import (
    Aggregate,
    ConfigError,
    DatabaseSource,
    Filter,
    Mask,
    MemoryDestination,
    MemorySource,
    Pipeline,
    Rename,
    Sink,
    SqlScript,
)


async def later(row):
    return False


def started():
    return Pipeline.builder("T").source(MemorySource([{"Id": 1}]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: started().source("t.csv"), "CsvSource"),
        (lambda: started().destination("duckdb:///x"), "DuckDB"),
        (lambda: DatabaseSource("duckdb:///x", "T"), "DuckDB"),
        (lambda: started().transform(Filter(bool), errors=MemoryDestination()), "Sink"),
        (lambda: started().transform(Filter(bool), batch_rows=-1), "above 0"),
        (lambda: started().transform(Filter(later)), "async"),
        (lambda: Mask("Id", key=12345), "as text"),
        (lambda: Aggregate(["Id"]), "name each new column"),
        (lambda: Rename("Key"), "old and new"),
    ],
)
def test_a_wrong_argument(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda made: made.transform(Rename(["Id"])), {}, "declare those"),
        (lambda made: made.after("DELETE FROM x; commit"), {}, "must not COMMIT"),
        (
            lambda made: made.transform(Filter(bool), errors=Sink(MemoryDestination(), "Bad")),
            {"mode": "merge", "delete_missing": True},
            "would be deleted",
        ),
        (lambda made: made, {"date_format": "dd/MM/yyyy"}, "no % field"),
        (lambda made: made, {"date_format": "%H:%M %p"}, "only one of"),
        (lambda made: made, {"date_format": "%d/%d"}, "repeated"),
    ],
)
def test_what_would_load_the_wrong_rows(change, settings, message):
    with pytest.raises(ConfigError, match=message):
        change(started()).destination(MemoryDestination(), columns="Id int", **settings).build().run()


def test_a_commit_that_is_only_text_or_a_procedures_ends_nothing():
    sql = "UPDATE t SET [commit] = 'commit' -- commit\nGO\nCREATE PROC p AS COMMIT\nGO\n"
    assert not SqlScript(sql).ends_transaction
    assert SqlScript(sql + "ROLLBACK").ends_transaction
