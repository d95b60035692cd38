"""The other contenders, each as a careful user would write it. Run as: peers.py NAME FOLDER TARGET.

Each imports only what it needs, and reads its tables from a file that was prepared beforehand.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

Table = dict[str, Any]


def read_json(tables: list[Table], target: str) -> None:
    import duckdb

    with duckdb.connect(target) as db:
        for table in tables:
            source = "read_json(?, format = 'array', compression = 'zstd', columns = ?)"
            db.execute(f'CREATE TABLE "{table["name"]}" AS FROM {source}', [table["file"], table["duckdb"]])


def flow_in_sql(tables: list[Table], target: str) -> None:
    """The work of flow.py, under the same memory limit. `tables` has the two files, and then the work centers."""
    import duckdb

    *parts, centers = tables
    with duckdb.connect(target, config={"memory_limit": "512MiB"}) as db:
        db.execute(
            "CREATE TABLE Detail AS SELECT t.*, c.Name AS CenterName "
            "FROM read_json(?, format = 'array', compression = 'zstd', columns = ?) AS t "
            "JOIN (FROM read_csv(?) WHERE IsOpen) AS c ON c.Code = t.WorkCenterCode",
            [[part["file"] for part in parts], parts[0]["duckdb"], centers["file"]],
        )
        db.execute(
            "CREATE TABLE Total AS SELECT WorkOrderNumber, COUNT(*) AS Entries, "
            "CAST(SUM(Hours) AS decimal(18, 4)) AS Hours FROM Detail GROUP BY WorkOrderNumber"
        )


def _streamed(file: str, use_float: bool = False) -> Iterator[dict[str, Any]]:
    import ijson
    import zstandard

    return iter(ijson.items(zstandard.open(file), "item", use_float=use_float))


def _insert(table: Table, records: Iterable[dict[str, Any]], target: str) -> None:
    from operator import itemgetter

    import pyodbc

    db = pyodbc.connect(target)
    cursor = db.cursor()
    cursor.execute(table["heap"])
    cursor.fast_executemany = True
    rows = map(itemgetter(*table["duckdb"]), records)
    sql = f"INSERT INTO [{table['name']}] VALUES ({', '.join('?' * len(table['duckdb']))})"
    while batch := list(islice(rows, 10_000)):
        cursor.setinputsizes([tuple(size) for size in table["sizes"]])
        cursor.executemany(sql, batch)
    db.commit()


def orjson_script(tables: list[Table], target: str) -> None:
    import orjson
    import zstandard

    for table in tables:
        _insert(table, orjson.loads(zstandard.open(table["file"]).read()), target)


def ijson_script(tables: list[Table], target: str) -> None:
    for table in tables:
        _insert(table, _streamed(table["file"], use_float=True), target)


def dlt_pipeline(tables: list[Table], target: str) -> None:
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    os.environ["SCHEMA__NAMING"] = "direct"
    import tempfile

    import dlt

    def pages(file: str) -> Iterator[list[dict[str, Any]]]:
        records = _streamed(file)
        while page := list(islice(records, 10_000)):
            yield page

    with tempfile.TemporaryDirectory() as work:
        pipeline = dlt.pipeline("peer", work, destination=dlt.destinations.duckdb(target), dataset_name="main")
        resources = [dlt.resource(pages(table["file"]), name=table["name"]) for table in tables]
        pipeline.run(resources, loader_file_format="parquet")


def zstd_alone(tables: list[Table], target: str) -> None:
    import zstandard

    buffer = bytearray(2**20)
    for table in tables:
        with zstandard.open(table["file"]) as file:
            while file.readinto(buffer):
                pass


def decompressor_alone(tables: list[Table], target: str) -> None:
    """Our reader's work, with nobody to send it to."""
    from loader.contracts import ReadLimits
    from loader.sources.json.file import JsonSource

    for table in tables:
        for _ in JsonSource(table["file"]).chunks(ReadLimits()):
            pass


def driver_alone(tables: list[Table], target: str) -> None:
    """Ready-made native rows, over as many connections as the loader uses."""
    from concurrent.futures import ThreadPoolExecutor

    from loader.catalog.tsql import parse_script
    from loader.destinations.sqlserver.address import Address
    from loader.destinations.sqlserver.bulk_copy import BulkCopy
    from loader.destinations.sqlserver.connection import SqlServerConnection

    def send(table: Table, files: list[str]) -> None:
        db, [heap] = SqlServerConnection(Address.parse(target), 600, for_rows=True), parse_script(table["heap"])
        bulk = BulkCopy.find(db)
        assert bulk
        db.raw.autocommit, db.raw.timeout = False, 600  # as the loader's writers have them
        for file in files:
            bulk.copy(db.relation(heap.name), [column.type for column in heap.columns], Path(file))
            db.raw.commit()

    for table in tables:
        SqlServerConnection(Address.parse(target), 600).execute(table["heap"])
        with ThreadPoolExecutor() as pool:
            list(pool.map(send, [table] * 2, [table["native"][0::2], table["native"][1::2]]))


if __name__ == "__main__":
    globals()[sys.argv[1]](json.loads(Path(sys.argv[2], "tables.json").read_text()), sys.argv[3])
