import random
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pytest

_rows = pytest.importorskip("loader.destinations.compiled._rows", reason="the compiled encoders were not built")

from loader.contracts import RunContext  # noqa: E402
from loader.destinations.postgres.catalog import takes_binary  # noqa: E402
from loader.destinations.postgres.encoding import copy_encoder  # noqa: E402
from loader.destinations.postgres.writer import PostgresWriter  # noqa: E402
from loader.destinations.sql.portable import type_name  # noqa: E402
from loader.destinations.sqlserver.encoding import field, native_encoder  # noqa: E402
from tests.destinations.compiled.differential import TYPES, case, compare, stage_of  # noqa: E402
from tests.support import columns_of  # noqa: E402


@pytest.fixture(autouse=True)
def compiled_lane(monkeypatch):
    monkeypatch.delenv("LOADER_LANE", raising=False)


def test_the_encoders_agree_on_random_batches():
    for seed in range(300):
        compare(seed)


@pytest.mark.parametrize("text", ["東", "🦊", "a" * 20 + "\x81"])
def test_a_character_outside_the_code_page_is_never_replaced(text):
    with pytest.raises(UnicodeEncodeError):
        native_encoder(columns_of("c varchar(40)"))(pa.record_batch({"c": [text]}))


@pytest.mark.parametrize("data", [b"\x80", b"\xc0\x80", b"\xc3", b"\xe6\x9d", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"])
def test_broken_utf8_is_declined(data):
    batch = pa.record_batch({"c": pa.array([data, b"\xa9" * 20]).view(pa.string())}).slice(0, 1)
    assert _rows.sqlserver((field(columns_of("c nvarchar(9)")[0]).spec(batch),), 1) is None


@pytest.mark.parametrize(("kind", "values"), [("int", [1]), ("bit", [True]), ("nvarchar(9)", ["a"])])
def test_more_rows_than_the_buffers_hold_are_declined(kind, values):
    specs = (field(columns_of(f"c {kind}")[0]).spec(pa.record_batch({"c": values})),)
    assert _rows.sqlserver(specs, 1) and _rows.sqlserver(specs, 1000) is None


def test_postgres_stores_the_same_values_from_both_formats(postgres, tmp_path):
    writer = PostgresWriter(postgres.target, RunContext("run", tmp_path))
    with closing(writer._db) as db:
        for seed in range(10):
            columns, batch = case(random.Random(seed), [*TYPES, *(k for k in TYPES * 5 if k.name == "decimal")])
            db.execute(f"CREATE TABLE t ({', '.join(f'{c.name} {type_name(c.type)}' for c in columns)})")
            assert takes_binary(db, stage_of(columns, None))
            payloads = [memoryview(copy_encoder(stage_of(columns, binary))(batch)) for binary in (True, False)]
            assert [payload[:6] == b"PGCOPY" for payload in payloads] == [True, False]
            for payload in payloads:
                writer.write(stage_of(columns, None), payload, len(batch))
            rows = db.query("SELECT CAST(t AS text) FROM t")
            assert sorted(rows) == sorted(2 * db.query("SELECT DISTINCT CAST(t AS text) FROM t")), f"seed {seed}"
            assert len(rows) == 2 * len(batch)
            db.execute("DROP TABLE t")


def test_a_table_with_other_types_than_ours_is_sent_csv(postgres):
    with closing(postgres.connect()) as db:
        db.execute("CREATE TABLE t (a varchar(9), b char(2), c numeric(9, 2), d real, e jsonb)")
        ours = columns_of("a nvarchar(9), b nchar(2), c decimal(9, 2)")
        assert takes_binary(db, stage := stage_of(ours, None))
        for other in columns_of("d int, e nvarchar(max)"):
            assert not takes_binary(db, replace(stage, columns=(*ours, other)))
