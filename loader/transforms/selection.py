"""Filter and Duplicate, which pass each row on unchanged: not at all, once, or several times."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loader.batches.columns import Numbers
from loader.batches.rows import rows_of, standard_batch
from loader.batches.sizes import cuts, row_bytes
from loader.catalog import Column
from loader.contracts import Apply, Fail, StepContext
from loader.errors import ConfigError
from loader.transforms.base import ROWS_A_BATCH, Base, Function, RowFailures


def _tester(
    name: str, predicate: Function, batchwise: bool, columns: Sequence[Column]
) -> Callable[[pa.RecordBatch, Fail], Numbers]:
    """Returns a function that gives each row of a batch 1 if the predicate holds, 0 if not, and -1 if it raised."""
    failures = RowFailures(name)

    def test(batch: pa.RecordBatch, fail: Fail) -> Numbers:
        if batchwise:
            answer = predicate(standard_batch(batch, columns))
            mask = answer if isinstance(answer, pa.Array | pa.ChunkedArray) else pa.array(answer, pa.bool_())
            if len(mask) != len(batch) or mask.type != pa.bool_():
                raise ConfigError(f"with batch=True, {name}'s function must return one boolean for each row")
            return np.asarray(mask.fill_null(False).to_numpy(zero_copy_only=False), np.int64)
        verdicts, rows = np.full(len(batch), -1), zip(rows_of(batch, columns))
        for row, answer in failures.call_each(lambda row: bool(predicate(row)), batch, rows, fail):
            verdicts[row] = answer
        return verdicts

    return test


@dataclass(frozen=True)
class Filter(Base):
    """Keeps the rows that satisfy `predicate`. With `batch`, it takes an Arrow batch and returns booleans."""

    predicate: Function
    batch: bool = False

    def start(self, context: StepContext) -> Apply:
        test = _tester(self.name, self.predicate, self.batch, context.inputs)
        return lambda batch, fail: [batch.filter(test(batch, fail) > 0)]


@dataclass(frozen=True)
class Duplicate(Base):
    """Follows each row that satisfies `predicate` with `count` copies of it."""

    count: int = 1
    predicate: Function | None = None
    batch: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.count, int) or self.count < 0:
            raise ConfigError("Duplicate: count must be a whole number, and not negative.")

    @property
    def used_columns(self) -> list[str] | None:
        return None if self.predicate else []

    def start(self, context: StepContext) -> Apply:
        test = self.predicate and _tester(self.name, self.predicate, self.batch, context.inputs)

        def apply(batch: pa.RecordBatch, fail: Fail) -> Iterator[pa.RecordBatch]:
            verdicts = test(batch, fail) if test else np.ones(len(batch), np.int64)
            ends = np.cumsum(np.where(verdicts < 0, 0, 1 + verdicts * self.count))
            sizes = row_bytes(batch)
            for start in range(0, ends[-1], ROWS_A_BATCH):
                rows = ends.searchsorted(np.arange(start, min(start + ROWS_A_BATCH, ends[-1])), "right")
                yield from (batch.take(rows[cut]) for cut in cuts(sizes[rows]))

        return apply
