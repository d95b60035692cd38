"""Rows whose parent is unknown are fetched in pages of a bounded size, and wait in a file."""

import json
from dataclasses import replace

import pytest

from loader.catalog import TableName
from loader.contracts import Reference
from loader.contracts.refusals import RefusalSpool
from loader.destinations.duckdb.dialect import DuckDialect
from loader.destinations.sql import parentless
from tests.destinations.sql.staging import Staging

SCHEMA = """
CREATE TABLE P (Id int PRIMARY KEY, Code int UNIQUE)
CREATE TABLE C (Code int, Body nvarchar(max), PId int REFERENCES P (Id))
"""
BY_CODE = Reference("PId", TableName("dbo", "P"), "Id", (("Code", "Code"),))


@pytest.mark.parametrize("options", [{"references": (BY_CODE,)}, {"orphans": "reject"}])
def test_long_rows_that_follow_short_ones_are_fetched_a_few_at_a_time(tmp_path, monkeypatch, options):
    staging = Staging(DuckDialect(tmp_path / "t.duckdb", False), tmp_path, SCHEMA)
    staging.load("P", [{"Id": 1, "Code": 1}])
    given = {} if "references" in options else {"PId": 9}
    rows = [{"Code": n + 2, "Body": "x" * (1 if n < 12 else 3000), **given} for n in range(20)]
    staged = replace(staging.stage("C", rows, **options), most_refused=20)
    fetched, query = [], staging.db.query
    monkeypatch.setattr(parentless, "_PAGE_BYTES", 5000)
    monkeypatch.setattr(staging.db, "query", lambda *given: fetched.append(query(*given)) or fetched[-1])
    [outcome] = staging.session.publish([staged]).values()
    assert isinstance(outcome.refusals, RefusalSpool)
    assert [json.loads(refusal.original) for refusal in outcome.refusals] == rows
    assert max(len(str(page)) for page in fetched) < 7000
