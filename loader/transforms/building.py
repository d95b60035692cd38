"""Turns the results of users' functions into batches, and checks them against the declared columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from sys import getsizeof
from typing import Any

import pyarrow as pa

from loader.batches.columns import batch_schema
from loader.batches.rows import Row, user_array
from loader.batches.sizes import BATCH_BYTES, row_bytes
from loader.catalog import Column
from loader.coercion import rule_for
from loader.coercion.arrays import convert, convert_values
from loader.coercion.records import without_rows
from loader.contracts import POSITION, Fail, StepContext, check_distinct
from loader.errors import ConfigError, suggest
from loader.transforms.base import ROWS_A_BATCH, take


class Answers:
    """Checks that a function returns only the columns that were declared for it."""

    def __init__(self, name: str, inputs: Iterable[Column], outputs: Iterable[Column]) -> None:
        self._name, self._outputs = name, [column.name for column in outputs]
        self._known = {name.lower(): name for name in (*(column.name for column in inputs), *self._outputs)}
        self._spellings: dict[str, str] = {}

    def key(self, name: str) -> str:
        """Returns the column's name in the case in which it was declared."""
        if name not in self._spellings:
            if (key := str(name).lower()) not in self._known:
                hint = suggest(str(name), self._outputs) or " Declare it with adds."
                raise ConfigError(f"{self._name}'s function returned {name}, which is not one of its columns.{hint}")
            self._spellings[name] = self._known[key]
        return self._spellings[name]

    def row(self, answer: Any) -> Row:
        if not isinstance(answer, Mapping):
            raise ConfigError(f"{self._name}'s function must give each row as a dictionary")
        return {self.key(name): value for name, value in answer.items()}


class Builder:
    """Builds a transform's output batches. A row with a value that does not fit its column is passed to `fail`."""

    def __init__(self, name: str, inputs: Sequence[Column], outputs: Sequence[Column], context: StepContext) -> None:
        self._name, self._schema, self._context = name, batch_schema(outputs), context
        self._inputs = {column.name.lower(): column for column in inputs}
        self._rules = {column.name: rule_for(column) for column in outputs}
        self._answers = Answers(name, inputs, outputs)

    def rows(
        self, batch: pa.RecordBatch, answers: Iterable[tuple[int, Row, Any]], fail: Fail
    ) -> Iterator[pa.RecordBatch]:
        """Each answer has an input row's number, that row, and the values that are to replace its own."""
        for numbers, rows in self._parts(answers, row_bytes(batch).tolist()):
            results = {key: convert_values([row.get(key) for row in rows], rule) for key, rule in self._rules.items()}
            yield self._finish(take(batch, numbers), results, fail)

    def _parts(
        self, answers: Iterable[tuple[int, Row, Any]], sizes: Sequence[int]
    ) -> Iterator[tuple[list[int], list[Row]]]:
        """Yields the rows for each batch, and the numbers of the input rows that they come from."""
        numbers: list[int] = []
        rows: list[Row] = []
        size = 0
        for number, own, answer in answers:
            changes = self._answers.row(answer)
            numbers.append(number)
            rows.append(self._answers.row(own) | changes)
            size += sizes[number] + sum(map(getsizeof, changes.values()))
            if size >= BATCH_BYTES or len(rows) == ROWS_A_BATCH:
                yield numbers, rows
                numbers, rows, size = [], [], 0
        if rows:
            yield numbers, rows

    def arrays(self, batch: pa.RecordBatch, answer: Any, fail: Fail) -> pa.RecordBatch:
        """`answer` holds standard Arrow columns, to replace the batch's own."""
        table = pa.table(answer)
        if len(table) != len(batch):
            raise ConfigError(f"with batch=True, {self._name}'s function must return as many rows as it is given")
        check_distinct(table.column_names)
        given = {self._answers.key(name): table.column(name).combine_chunks() for name in table.column_names}
        results = {}
        for key, rule in self._rules.items():
            old, new = self._inputs.get(key.lower()), given.get(key)
            # A column that was only passed on keeps the digits that standard Arrow types cannot hold.
            if old and (new is None or new.equals(user_array(batch.column(old.name), old))):
                results[key] = convert(batch.column(old.name), old.type, rule)
            else:
                results[key] = convert(pa.nulls(len(batch)) if new is None else new, None, rule)
        return self._finish(batch, results, fail)

    def _finish(
        self, parents: pa.RecordBatch, results: Mapping[str, tuple[pa.Array, dict[int, tuple[str, str]]]], fail: Fail
    ) -> pa.RecordBatch:
        failed: set[int] = set()
        for key, (_, faults) in results.items():
            column, rows = self._rules[key].column, sorted(faults.keys() - failed)
            if column.narrow:  # The value is rounded again for its table, and is counted then.
                del self._rules[key].changes["rounded"]
            self._rules[key].move_counts(self._context.changes, self._context.spellings)
            if rows:
                reason = f"{self._name} gave a value that does not fit {column.type}"
                fail(take(parents, rows), reason, ["{:.60}: {}".format(*faults[row]) for row in rows], column.name)
                failed.update(rows)
        arrays = [*(array for array, _ in results.values()), parents.column(POSITION)]
        return without_rows(pa.RecordBatch.from_arrays(arrays, schema=self._schema), list(failed))
