"""Lookup and CrossJoin, which keep their other source in each parser's memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loader.batches import spool
from loader.batches.columns import Numbers, batch_schema, is_valid, slots
from loader.batches.rows import rows_of
from loader.batches.sizes import cuts, row_bytes
from loader.batches.standard import exact_values
from loader.catalog import Column
from loader.coercion import rule_for
from loader.coercion.arrays import convert
from loader.contracts import POSITION, Apply, Derived, Fail, StepContext
from loader.errors import ConfigError, DataError, LoaderError, short_of
from loader.support.units import show_size
from loader.transforms.base import (
    BYTES_A_PYTHON_VALUE,
    ROWS_A_BATCH,
    Function,
    Names,
    RowFailures,
    is_padded,
    kept,
    paired,
    take,
    without,
)
from loader.transforms.building import Builder
from loader.transforms.pairing import Joining, WithOther


def _load_other(name: str, context: StepContext, python_columns: int) -> pa.RecordBatch:
    """Reads the other source into memory. `python_columns` is how many values in a row become Python objects."""
    assert context.other
    rows = sum(map(len, spool.batches(context.other)))
    needed = 2 * spool.size(context.other) + rows * python_columns * BYTES_A_PYTHON_VALUE
    if needed > context.memory:
        message = (
            f"{name} needs {show_size(needed)} in each worker for its {rows:,} rows, and has "
            f"{show_size(context.memory)}. Raise --memory-limit, lower --workers, or use MergeJoin, which spills"
        )
        raise short_of(LoaderError(message), "lookup", needed)
    return spool.whole(context.other)


def _unpadded(array: pa.Array, ours: Column, theirs: Column) -> pa.Array:
    return pc.ascii_rtrim(array, " ") if pa.types.is_string(array.type) and is_padded(ours, theirs) else array


def _keys(arrays: Iterable[pa.Array], columns: Iterable[Column]) -> Iterator[tuple[Any, ...]]:
    return zip(*(exact_values(array, column.type) for array, column in zip(arrays, columns, strict=True)), strict=True)


def _as_ours(array: pa.Array, theirs: Column, ours: Column) -> pa.Array:
    """Converts the other source's keys to our type. A key that does not fit exactly becomes NULL."""
    converted = convert(array, theirs.type, rule_for(ours))[0]
    if theirs.type == ours.type or theirs.type.family == "text":
        return converted
    back = convert(converted, ours.type, rule_for(theirs))[0]
    same = zip(exact_values(array, theirs.type), exact_values(back, theirs.type), strict=True)
    return converted.take(pa.array((row if old == new else None for row, (old, new) in enumerate(same)), pa.int64()))


@dataclass(frozen=True)
class Lookup(WithOther):
    """Adds columns from the row of another source that has the same key.

    `on` maps our key columns to the other source's. `take` maps its columns to their new names, and by default is all.
    """

    on: Names | Mapping[str, str]
    take: Names | Mapping[str, str] = ()
    miss: str = "fail"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("miss", self.miss, "fail", "null", "drop")

    @property
    def reads(self) -> list[str]:
        return list(paired(self.on))

    key_columns = used_columns = reads

    def _taken(self) -> dict[str, Column]:
        rest = [column.name for column in without(self.other_columns, paired(self.on).values())]
        found = {self.find_other(old): new for old, new in paired(self.take or rest).items()}
        return {column.name: column.loose(new) for column, new in found.items()}

    def columns(self, inputs: Sequence[Column]) -> Sequence[Derived]:
        for ours, theirs in paired(self.on).items():
            self.find(inputs, ours)
            self.find_other(theirs)
        taken = self._taken().values()
        own = without(inputs, (column.name for column in taken))
        if not self.take and (clash := next((column for column in inputs if column not in own), None)):
            raise ConfigError(f"Lookup: both sides have {clash.name}. Say with take which columns to bring.")
        return [*kept(own), *(Derived(column, None) for column in taken)]

    def inputs(self, outputs: Sequence[Column]) -> Sequence[Column]:
        needed = without(outputs, (column.name for column in self._taken().values()))
        keys = (self.find_other(theirs).loose(ours) for ours, theirs in paired(self.on).items())
        return [*needed, *without(keys, (column.name for column in needed))]

    def start(self, context: StepContext) -> Apply:
        ours = [self.find(context.inputs, name) for name in paired(self.on)]
        theirs = [self.find_other(name) for name in paired(self.on).values()]
        other, taken = _load_other(self.name, context, len(ours) + 1), self._taken()
        arrays = [_as_ours(_unpadded(other.column(t.name), o, t), t, o) for o, t in zip(ours, theirs, strict=True)]
        index: dict[tuple[Any, ...], int] = {}
        for row, key in enumerate(_keys(arrays, ours)):
            if None not in key and index.setdefault(key, row) != row:
                raise DataError(
                    f"Lookup: rows {index[key] + 1:,} and {row + 1:,} of {self.other.name} have the same key"
                )
        outputs = self.output_columns(context.inputs)
        own, schema = [column.name for column in outputs[: len(outputs) - len(taken)]], batch_schema(outputs)
        brought = other.select(list(taken))
        sizes = np.append(row_bytes(brought), 0)  # The last is for a row that finds nothing.

        def apply(batch: pa.RecordBatch, fail: Fail) -> Iterator[pa.RecordBatch]:
            keys = list(_keys((_unpadded(batch.column(o.name), o, t) for o, t in zip(ours, theirs, strict=True)), ours))
            rows = pa.array(map(index.get, keys), pa.int64())
            # As with a foreign key, a NULL refers to nothing, and does not count as a miss.
            missed = np.array([key not in index and None not in key for key in keys], bool)
            if self.miss == "fail" and missed.any():
                details = [", ".join(map(str, keys[row])) for row in np.flatnonzero(missed)]
                fail(batch.filter(missed), f"Lookup found no row in {self.other.name}", details, ours[0].name)
            for cut in cuts(sizes[np.where(is_valid(rows), slots(rows, np.int64), -1)]):
                part, found = batch[cut], brought.take(rows[cut]).columns
                result = pa.record_batch([*map(part.column, own), *found, part.column(POSITION)], schema=schema)
                yield result if self.miss == "null" else result.filter(~missed[cut])

        return apply


def _pairs(ours: Numbers, theirs: Numbers) -> Iterator[tuple[Numbers, Numbers]]:
    """Yields the row numbers on each side for each batch of pairs, given the sizes of the rows."""
    total = len(ours) * len(theirs)
    for start in range(0, total, ROWS_A_BATCH):
        lefts, rights = np.divmod(np.arange(start, min(total, start + ROWS_A_BATCH)), len(theirs))
        yield from ((lefts[cut], rights[cut]) for cut in cuts(ours[lefts] + theirs[rights]))


@dataclass(frozen=True)
class CrossJoin(Joining):
    """Pairs each row with every row of the other source. `combine` gives the columns to change, or None to skip."""

    combine: Function | None = None

    def columns(self, inputs: Sequence[Column]) -> Sequence[Derived]:
        return self.joined(inputs, (), self.combine is not None)

    def inputs(self, outputs: Sequence[Column]) -> Sequence[Column]:
        return self.inputs_given(outputs, ())

    def start(self, context: StepContext) -> Apply:
        other = _load_other(self.name, context, len(self.other_columns) if self.combine else 0)
        outputs, brought = self.output_columns(context.inputs), self.brought(context.inputs)
        others = rows_of(other, self.other_columns) if self.combine else []
        builder = Builder(self.name, [*context.inputs, *brought], outputs, context)
        failures, sizes = RowFailures(self.name), row_bytes(other)

        def apply(batch: pa.RecordBatch, fail: Fail) -> Iterator[pa.RecordBatch]:
            ours = rows_of(batch, context.inputs) if self.combine else []
            for lefts, rights in _pairs(row_bytes(batch), sizes):
                left, right = take(batch, lefts), take(other, rights)
                if not self.combine:
                    arrays = [*left.columns[:-1], *right.columns[:-1], left.column(POSITION)]
                    yield pa.RecordBatch.from_arrays(arrays, schema=batch_schema(outputs))
                    continue
                pairs = [(dict(ours[i]), dict(others[j])) for i, j in zip(lefts, rights, strict=True)]
                answers = failures.call_each(self.combine, left, pairs, fail)
                yield from builder.rows(
                    left, ((n, pairs[n][1] | pairs[n][0], a) for n, a in answers if a is not None), fail
                )

        return apply
