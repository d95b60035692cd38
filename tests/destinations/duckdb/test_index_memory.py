from dataclasses import replace

import pytest

from loader.contracts import MB
from loader.destinations.duckdb.dialect import DuckDialect
from loader.errors import TargetError, short_of
from tests.destinations.sql.staging import Staging


def test_a_shortage_counts_an_index_that_the_script_lacks(tmp_path, monkeypatch):
    def run_out(*_):
        raise short_of(TargetError("out of memory"), "embedded")

    dialect = DuckDialect(tmp_path / "t.duckdb", False)
    dialect.db.execute("CREATE TABLE T (V varchar UNIQUE)")
    staging = Staging(dialect, tmp_path, "CREATE TABLE T (V varchar(100))")
    staged = replace(staging.stage("T", [{"V": "a"}]), rows=10**6)
    monkeypatch.setattr(DuckDialect, "insert", run_out)
    with pytest.raises(TargetError) as raised:
        staging.session.publish([staged])
    assert raised.value.shortage.needed > 200 * MB
