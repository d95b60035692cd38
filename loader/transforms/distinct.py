"""Distinct, which drops the rows that repeat an earlier one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loader.batches import spool
from loader.batches.columns import slots
from loader.catalog import Column
from loader.contracts import POSITION, Chunk, Derived, ReadLimits, Spool, StepContext
from loader.transforms.base import Base, Names, is_padded, kept, listed
from loader.transforms.engine import engine, grouping_key


@dataclass(frozen=True)
class Distinct(Base):
    """Keeps the first of the rows that are equal in the columns `by`, or in all columns. NULL equals NULL."""

    by: Names = ()

    @property
    def key_columns(self) -> list[str]:
        return listed(self.by)

    @property
    def reads(self) -> list[str]:
        return listed(self.by)

    @property
    def used_columns(self) -> list[str] | None:
        return listed(self.by) or None

    @property
    def takes_wide_types(self) -> bool:
        """Without `by` every column is a key, and values that the table finds equal must match."""
        return bool(self.by)

    def _keys(self, inputs: Sequence[Column]) -> Sequence[Column]:
        return [self.find(inputs, name) for name in listed(self.by)] or inputs

    def columns(self, inputs: Sequence[Column]) -> Sequence[Derived]:
        self._keys(inputs)
        return kept(inputs)

    def gather(self, rows: Spool, context: StepContext, limits: ReadLimits) -> Iterator[Chunk]:
        """Only the keys go through DuckDB, which spills a grouping better than it does a window over whole rows."""
        columns = self._keys(context.inputs)
        keys, matched = ", ".join(map(grouping_key, columns)), [c.name for c in columns if not is_padded(c)]
        with engine(self.name, rows, limits.engine_bytes) as db:
            firsts = db.query(f"SELECT MIN(t.{POSITION}) FROM t GROUP BY {keys} ORDER BY 1", matched=matched, t=rows)
            yield from spool.internal_chunks(_rows_at(firsts, spool.ordered_batches(rows)), limits)


def _rows_at(positions: Iterator[pa.RecordBatch], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Picks the rows at these positions out of the batches. Both must come in the order of the source."""
    ahead = np.empty(0, np.int64)
    for batch in batches:
        while len(ahead) < len(batch) and (more := next(positions, None)) is not None:
            ahead = np.concatenate([ahead, slots(more.column(0), np.int64)])
        own = slots(batch.column(POSITION), np.int64)
        wanted, ahead = np.split(ahead, [ahead.searchsorted(own[-1], "right")])
        yield batch.drop_columns(POSITION).take(own.searchsorted(wanted))
