"""Runs the SQL of the blocking transforms in DuckDB, which spills to disk what does not fit in memory."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa

from loader.batches import spool
from loader.batches.sizes import joined
from loader.catalog import Column
from loader.catalog.ddl import standard_quote as quote
from loader.contracts import MB, Spool
from loader.errors import DataError, LoaderError, short_of
from loader.support.units import show_size
from loader.support.vectors import ROW_GROUP, VECTOR, longest_sortable
from loader.transforms.base import is_padded
from loader.transforms.long_values import LongValues


def grouping_key(key: Column) -> str:
    """The expression by which rows of the table `t` are grouped on this column."""
    return f"rtrim(t.{quote(key.name)}, ' ')" if is_padded(key) else f"t.{quote(key.name)}"


class Engine:
    def __init__(self, db: Any, folder: Path, longest_row: int) -> None:
        self._db, self._folder, self._longest_row = db, folder, longest_row

    def query(
        self,
        sql: str,
        carried: Collection[str] = (),
        matched: Collection[str] = (),
        **tables: Spool | pa.RecordBatchReader,
    ) -> Iterator[pa.RecordBatch]:
        """Each table is a stream, so the SQL may scan it only once.

        The SQL only passes on the `carried` columns, and must read all its input before it gives a row. It only tests
        the `matched` columns for equality, and does not select them. Values of both kinds may be of any length.
        """
        cursor = self._db.cursor()
        with TemporaryFile(dir=self._folder) as file:
            values = LongValues(file, self._longest_row)
            for name, rows in tables.items():
                stream = spool.batches(rows) if isinstance(rows, Spool) else rows
                shortened = (values.digested(values.set_aside(batch, carried), matched) for batch in stream)
                cursor.register(name, pa.RecordBatchReader.from_batches(stream.schema, shortened))
            for batch in joined(cursor.sql(sql).to_arrow_reader(VECTOR), MB):
                yield from values.restored(batch)


@contextmanager
def engine(name: str, rows: Spool, memory: int) -> Iterator[Engine]:
    import duckdb  # Imported late, since only the reader process needs it.

    settings: dict[str, Any] = {
        "memory_limit": f"{memory // 1024}KiB",
        "temp_directory": f"{rows.folder}-spill",
        "threads": 1,
        "preserve_insertion_order": False,
        "default_null_order": "nulls_first_on_asc_last_on_desc",  # This is SQL Server's order.
        "autoinstall_known_extensions": False,
    }
    try:
        with duckdb.connect(config=settings) as db:
            yield Engine(db, rows.folder.parent, longest_sortable(ROW_GROUP, memory))
    except (duckdb.Error, OSError) as error:  # An Arrow stream turns DuckDB's errors into OSError.
        if "Out of Memory" in str(error):
            message = f"{name} does not fit in its {show_size(memory)}. Raise --memory-limit"
            raise short_of(LoaderError(message), "blocking") from error
        raise DataError(f"{name}: {str(error).splitlines()[0]}") from error
