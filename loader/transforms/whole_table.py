"""WholeTable, which gives all the rows to a user's function at once."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loader.batches import spool
from loader.batches.columns import field_of, is_valid, slots
from loader.batches.rows import rows_of, standard_batch
from loader.contracts import Chunk, ReadLimits, Spool, StepContext
from loader.errors import LoaderError, short_of
from loader.sources import arrow, records
from loader.support.units import show_size
from loader.transforms.base import BYTES_A_PYTHON_VALUE, Function, Reshaping
from loader.transforms.building import Answers

log = logging.getLogger("loader")


@dataclass(frozen=True)
class WholeTable(Reshaping):
    """The function takes a list of all rows and returns rows. With `batch`, it takes and returns an Arrow table."""

    function: Function
    batch: bool = False

    def gather(self, rows: Spool, context: StepContext, limits: ReadLimits) -> Iterator[Chunk]:
        values = 0 if self.batch else sum(map(len, spool.batches(rows))) * len(rows.columns)
        if (needed := 3 * spool.size(rows) + values * BYTES_A_PYTHON_VALUE) > limits.engine_bytes:
            message = f"{self.name} needs {show_size(needed)} for its rows, and has {show_size(limits.engine_bytes)}"
            raise short_of(LoaderError(f"{message}. Raise --memory-limit"), "blocking", needed)
        whole = spool.whole(rows)
        answers = Answers(self.name, rows.columns, self.output_columns(rows.columns))
        if not self.batch:
            given = rows_of(whole, rows.columns)
            answer = self.function(given)
            return records.chunks_of(map(answers.row, given if answer is None else answer), limits)
        for column in rows.columns:
            if column.type.family in ("time", "datetime", "datetimeoffset") and len(whole):
                array = whole.column(column.name)
                parts: list[tuple[pa.Array, type, int]] = [(array, np.int64, 10)]
                if column.type.family == "datetimeoffset":
                    parts = [(field_of(array, "utc"), np.int64, 10), (field_of(array, "offset"), np.int16, 10**4)]
                if any((slots(part, kind)[is_valid(array)] % step).any() for part, kind, step in parts):
                    log.warning(
                        "With batch=True, %s drops the seventh digit or the offset of %s.", self.name, column.name
                    )
        table = pa.table(self.function(pa.table(standard_batch(whole, rows.columns))))
        return arrow.chunks_of(table.rename_columns(list(map(answers.key, table.column_names))).to_batches(), limits)
