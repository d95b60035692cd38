"""MergeJoin, which joins the rows to another source in DuckDB, so that neither side has to fit in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pyarrow as pa

from loader.batches.rows import Row, rows_of
from loader.batches.spool import internal_chunks
from loader.catalog import Column
from loader.catalog.ddl import standard_quote as quote
from loader.contracts import FAILURE, FAILURE_COLUMN, POSITION, Chunk, Derived, ReadLimits, Spool, StepContext
from loader.errors import ConfigError
from loader.sources.records import chunks_of
from loader.transforms.base import Function, Names, RowFailures, is_padded, paired, without
from loader.transforms.building import Answers
from loader.transforms.engine import engine
from loader.transforms.pairing import Joining

_RIGHT = "__other "
_Pair = tuple[int | None, Row | None, Row | None]  # The left row's position, and the two rows.


@dataclass(frozen=True)
class MergeJoin(Joining):
    """Joins by the keys in `on`, or without them by position. Neither side need be sorted.

    `match` returns False to reject a pair. `combine` returns the columns to change, or None to skip the pair.
    A missing side is passed to it as None.
    """

    on: Names | Mapping[str, str] = ()
    how: str = "left"
    match: Function | None = None
    combine: Function | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choose("how", self.how, "inner", "left", *([] if self.match else ["full"]))

    @property
    def key_columns(self) -> list[str]:
        return list(paired(self.on))

    @property
    def used_columns(self) -> list[str] | None:
        return None if self.match or self.combine else []

    def _keys(self, inputs: Sequence[Column]) -> list[tuple[Column, Column]]:
        keys = [(self.find(inputs, ours), self.find_other(theirs)) for ours, theirs in paired(self.on).items()]
        for ours, theirs in keys:
            families = {ours.type.family, theirs.type.family}
            if len(families) > 1 and families != {"integer", "decimal"}:
                raise ConfigError(
                    f"MergeJoin cannot compare {ours.name}, {ours.type}, with {theirs.name}, {theirs.type}."
                )
        return keys

    def columns(self, inputs: Sequence[Column]) -> Sequence[Derived]:
        outputs = self.joined(inputs, [theirs.name for _, theirs in self._keys(inputs)], self.combine is not None)
        return [Derived(column.loose(), origin) for column, origin in outputs]

    def inputs(self, outputs: Sequence[Column]) -> Sequence[Column]:
        return self.inputs_given(outputs, list(paired(self.on)))

    def gather(self, rows: Spool, context: StepContext, limits: ReadLimits) -> Iterator[Chunk]:
        assert context.other
        keys = {quote(ours.name): quote(theirs.name) for ours, theirs in self._keys(context.inputs)}
        left, right = (
            name if keys else f"(SELECT *, row_number() OVER (ORDER BY {POSITION}) AS __number FROM {name})"
            for name in ("ours", "theirs")
        )
        equal = [
            ("rtrim(l.{}, ' ') = rtrim(r.{}, ' ')" if is_padded(*pair) else "l.{} = r.{}").format(*names)
            for pair, names in zip(self._keys(context.inputs), keys.items(), strict=True)
        ]
        condition = " AND ".join(equal) or "l.__number = r.__number"
        selected = [
            f"COALESCE(l.{name}, r.{keys[name]}) AS {name}" if name in keys else f"l.{name}"
            for name in (quote(column.name) for column in context.inputs)
        ]
        if self.match or self.combine:
            selected += [f"r.{quote(c.name)} AS {quote(_RIGHT + c.name)}" for c in self.other_columns]
            selected += [f"l.{POSITION}", f"r.{POSITION} AS {quote(_RIGHT + POSITION)}"]
        else:
            selected += [f"r.{quote(column.name)}" for column in self.brought(context.inputs)]
        sql = (
            f"SELECT {', '.join(selected)} FROM {left} AS l {self.how} JOIN {right} AS r ON {condition} "
            f"ORDER BY l.{POSITION} NULLS LAST, r.{POSITION}"
        )
        compared = [name for pair in paired(self.on).items() for name in pair]
        carried = [column.name for column in without([*context.inputs, *self.other_columns], compared)]
        with engine(self.name, rows, limits.engine_bytes) as db:
            batches = db.query(sql, carried, ours=rows, theirs=context.other)
            if self.match or self.combine:
                outputs = self.output_columns(context.inputs)
                answers = Answers(self.name, [*context.inputs, *self.other_columns], [*outputs, FAILURE_COLUMN])
                combined = self._combined(self._pairs(batches, context.inputs))
                yield from chunks_of(map(answers.row, combined), limits)
            else:
                yield from internal_chunks(batches, limits)

    def _pairs(self, batches: Iterable[pa.RecordBatch], inputs: Sequence[Column]) -> Iterator[_Pair]:
        for batch in batches:
            places = (batch.column(prefix + POSITION).to_pylist() for prefix in ("", _RIGHT))
            sides = rows_of(batch, inputs), rows_of(batch, self.other_columns, _RIGHT)
            for ours, theirs, left, right in zip(*places, *sides, strict=True):
                yield ours, None if ours is None else left, None if theirs is None else right

    def _combined(self, pairs: Iterable[_Pair]) -> Iterator[Row]:
        failures = RowFailures(self.name)
        for _, candidates in groupby(pairs, lambda pair: pair[0]):
            matched = False
            for _, left, right in candidates:
                try:
                    if self.match and right is not None and not self.match(left, right):
                        continue
                except Exception as error:
                    yield {**(left or {}), FAILURE: failures.describe(error)}
                else:
                    yield from self._row(left, right, failures)
                matched = True
            if not matched and self.how == "left":
                yield from self._row(left, None, failures)

    def _row(self, left: Row | None, right: Row | None, failures: RowFailures) -> Iterator[Row]:
        row: dict[str, Any] = {**(right or {}), **(left or {})}
        if left is None and right:
            row |= {ours: right[self.find_other(theirs).name] for ours, theirs in paired(self.on).items()}
        try:
            changes = self.combine(left, right) if self.combine else {}
            row = row if changes is None else {**row, **changes}
        except Exception as error:
            row[FAILURE], changes = failures.describe(error), {}
        if changes is not None:
            yield row
