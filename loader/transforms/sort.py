"""Sort, which orders the rows in DuckDB or by a merge sort, so that they do not have to fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import UUID

import pyarrow as pa

from loader.batches import spool
from loader.batches.rows import rows_of
from loader.batches.spool import internal_chunks, ordered_batches, size
from loader.catalog import Column
from loader.catalog.ddl import standard_quote as quote
from loader.contracts import POSITION, Apply, Chunk, Derived, Fail, ReadLimits, Spool, StepContext
from loader.errors import ConfigError
from loader.support.vectors import longest_sortable
from loader.transforms import bucket_sort
from loader.transforms.base import Base, Function, Names, RowFailures, kept, listed, take, without
from loader.transforms.engine import engine
from loader.transforms.merge_sort import MergeSort

_KEY = "__key"
_BUCKETS_IN_MEMORY = 6
_INVERTED = bytes(range(255, -1, -1))


def sortable(value: Any) -> bytes:
    """Returns bytes that sort as the value does, so that DuckDB can order by a Python key. None comes first."""
    if value is None:
        return b"\1"
    if isinstance(value, tuple | list):
        return b"\2" + b"".join(map(sortable, value)) + b"\0"
    if isinstance(value, int | float | Decimal):
        number = Decimal(value)
        if number.is_nan():
            raise ValueError("NaN has no place in an order")
        digits = bytes(digit + 1 for digit in number.as_tuple().digits).rstrip(b"\1")
        magnitude = (2**32 - 1 if number.is_infinite() else number.adjusted() + 2**31).to_bytes(4) + digits + b"\0"
        return b"\4" if not number else b"\5" + magnitude if number > 0 else b"\3" + magnitude.translate(_INVERTED)
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date | time | UUID | str):
        value = str(value).encode(errors="surrogatepass")
    if not isinstance(value, bytes):
        raise TypeError(f"a sort key cannot hold a {type(value).__name__}")
    return b"\6" + value.replace(b"\0", b"\0\xff") + b"\0\0"


def _fits_the_engine(rows: Spool, memory: int) -> bool:
    count = sum(map(len, spool.batches(rows)))
    return size(rows) <= count * longest_sortable(count, memory)


@dataclass(frozen=True)
class Sort(Base):
    """Sorts by columns, by a `key` function of a row, or by a `compare` function of two. Ties keep their order.

    `compare` returns a number below zero if the first row comes first, zero for a tie, and otherwise one above zero.
    `descending` is True, or names some of the columns.
    """

    by: Names = ()
    descending: bool | Names = False
    key: Function | None = None
    compare: Function | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.by, self.key, self.compare))) != 1:
            raise ConfigError("Sort takes either columns to sort by, a key function or a compare function.")
        if not (self.by or callable(self.key or self.compare)):
            raise ConfigError("Sort's key or compare must be a function. To sort by columns, give their names as `by`.")

    @property
    def used_columns(self) -> list[str] | None:
        return listed(self.by) or None

    def inputs(self, outputs: Sequence[Column]) -> Sequence[Column]:
        """A number that is stored as text is sorted as it is, which keeps the digits that a decimal would round."""
        return [replace(c, narrow=None) if c.type.is_number_as_text and self.by else c for c in outputs]

    def _number_keys(self, inputs: Sequence[Column]) -> dict[str, str]:
        """Maps each sort column that stores numbers as text to the name of the column that holds its sort key."""
        columns = (self.find(inputs, name) for name in listed(self.by))
        return {c.name: f"{_KEY}{number}" for number, c in enumerate(columns) if c.type.is_number_as_text}

    def _order(self, inputs: Sequence[Column]) -> list[str]:
        names = [self.find(inputs, name).name for name in listed(self.by)] or [_KEY]
        if isinstance(self.descending, bool):
            down = names * self.descending
        else:
            down = [self.find(inputs, name).name for name in listed(self.descending)]
        for name in set(down) - set(names):
            raise ConfigError(f"Sort: descending names {name}, which is not sorted by.")
        keys = self._number_keys(inputs)
        return [quote(keys.get(name, name)) + " DESC" * (name in down) for name in names]

    def columns(self, inputs: Sequence[Column]) -> Sequence[Derived]:
        self._order(inputs)
        return kept(inputs)

    def start(self, context: StepContext) -> Apply:
        failures = RowFailures(self.name)

        def apply(batch: pa.RecordBatch, fail: Fail) -> list[pa.RecordBatch]:
            if not (key := self.key):
                for name, label in self._number_keys(context.inputs).items():
                    numbers = [text and sortable(Decimal(text)) for text in batch.column(name).to_pylist()]
                    batch = batch.append_column(label, pa.array(numbers, pa.binary()))
                return [batch]
            rows = zip(rows_of(batch, context.inputs))
            keys = dict(failures.call_each(lambda row: sortable(key(row)), batch, rows, fail))
            return [take(batch, list(keys)).append_column(_KEY, pa.array(keys.values(), pa.binary()))]

        return apply

    def gather(self, rows: Spool, context: StepContext, limits: ReadLimits) -> Iterator[Chunk]:
        if self.compare:
            with TemporaryDirectory(dir=rows.folder.parent, ignore_cleanup_errors=True) as folder:
                sort = MergeSort(self.compare, bool(self.descending), rows.columns, Path(folder), limits.engine_bytes)
                batches = (batch.drop_columns(POSITION) for batch in ordered_batches(rows))
                yield from internal_chunks(sort.sorted(batches), limits)
        elif size(rows):
            yield from internal_chunks(self._sorted(rows, context.inputs, limits.engine_bytes), limits)

    def _sorted(self, rows: Spool, inputs: Sequence[Column], memory: int) -> Iterator[pa.RecordBatch]:
        names, order = [column.name for column in inputs], ", ".join([*self._order(inputs), POSITION])
        if _fits_the_engine(rows, memory):
            carried = [column.name for column in without(inputs, listed(self.by))]
            with engine(self.name, rows, memory) as db:
                yield from db.query(f"SELECT {', '.join(map(quote, names))} FROM t ORDER BY {order}", carried, t=rows)
            return
        numbers = self._number_keys(inputs)
        keys = [numbers.get(name, name) for name in (self.find(inputs, name).name for name in listed(self.by))]
        with TemporaryDirectory(dir=rows.folder.parent, ignore_cleanup_errors=True) as folder:
            with engine(self.name, rows, memory) as db:
                ends = bucket_sort.ends_in_order(db, rows, keys or [_KEY], order)
                bucket_sort.deal(rows, ends, Path(folder), memory // _BUCKETS_IN_MEMORY)
            yield from bucket_sort.collect(Path(folder), names)
