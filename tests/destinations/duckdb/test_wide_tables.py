from contextlib import closing

import pyarrow as pa

from loader import DuckDB
from loader.batches.columns import to_ipc
from loader.catalog.tsql import parse_script
from loader.contracts import MB, Allowance, Stage
from loader.destinations.duckdb.connection import DuckConnection
from loader.destinations.duckdb.writer import DuckWriter


def test_the_memory_that_is_planned_commits_more_than_a_block_of_each_column(tmp_path):
    names = [f"c{n}" for n in range(200)]
    definition = f"CREATE TABLE T ({', '.join(f'{name} varchar(20)' for name in names)})"
    [table] = parse_script(definition)
    stage, texts = Stage(table.name, table, table.columns), pa.array(f"{n:012}" for n in range(300))
    payload = to_ipc(pa.record_batch(dict.fromkeys(names, texts)))
    with closing(DuckConnection.open(tmp_path / "t.duckdb")) as db:
        db.execute(definition)
        writer = DuckWriter(db, Allowance(2 * MB, 2 * MB, DuckDB.engine_memory(len(names), False)))
        for _ in range(100):
            writer.write(stage, payload, len(texts))
        writer.flush(stage)
        assert db.count("T") == 30_000
