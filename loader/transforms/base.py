"""What the built-in transforms share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from loader.catalog import Column
from loader.catalog.model import find_column
from loader.catalog.tsql import parse_columns
from loader.contracts import Derived, Fail
from loader.contracts.records import attach_trace
from loader.errors import ConfigError, traceback_of

if TYPE_CHECKING:
    import pyarrow as pa

Function = Callable[..., Any]
Names = str | Sequence[str]

ROWS_A_BATCH = 4096  # The most from a transform that makes many rows out of few. Their bytes are bounded too.
BYTES_A_PYTHON_VALUE = 110  # This includes the value's entry in a dictionary.


class Base:
    """The defaults for a transform: it is named after its class, and keeps its input's columns."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def takes_wide_types(self) -> bool:
        return True

    def columns(self, inputs: Sequence[Column]) -> Sequence[Derived]:
        return kept(inputs)

    def output_columns(self, inputs: Sequence[Column]) -> list[Column]:
        return [derived.column for derived in self.columns(inputs)]

    def find(self, columns: Iterable[Column], name: str) -> Column:
        advice = " If no table has that column, declare the source's `columns` so that it is read."
        return find_column(columns, name, f"{self.name}'s input", advice)

    def choose(self, setting: str, value: str, *choices: str) -> None:
        if value not in choices:
            raise ConfigError(f"{self.name}: {setting} must be one of {', '.join(choices)}, not {value}.")


@dataclass(frozen=True, kw_only=True)
class Reshaping(Base):
    """A transform whose output has its input's columns, plus those in `adds` and minus those in `drops`."""

    adds: str | Sequence[Column] = ()
    drops: Names = ()

    def columns(self, inputs: Sequence[Column]) -> Sequence[Derived]:
        dropped = [self.find(inputs, name) for name in listed(self.drops)]
        outputs = {column.name.lower(): Derived(column, column.name) for column in inputs if column not in dropped}
        for column in parse_columns(self.adds):
            old = outputs.get(column.name.lower())
            outputs[column.name.lower()] = Derived(column, old.origin if old else None)
        return list(outputs.values())

    def inputs(self, outputs: Sequence[Column]) -> Sequence[Column]:
        return without(outputs, (column.name for column in parse_columns(self.adds)))


def listed(names: Names) -> list[str]:
    given = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in given):
        raise ConfigError(f"Give a column's name or a list of names, not {names!r}.")
    return list(map(str, given))


def paired(names: Names | Mapping[str, str]) -> dict[str, str]:
    return dict(names) if isinstance(names, Mapping) else {name: name for name in listed(names)}


def kept(columns: Iterable[Column]) -> list[Derived]:
    """Describes columns that pass through a transform under their own names."""
    return [Derived(column, column.name) for column in columns]


def without(columns: Iterable[Column], names: Iterable[str]) -> list[Column]:
    unwanted = {name.lower() for name in names}
    return [column for column in columns if column.name.lower() not in unwanted]


def is_padded(*keys: Column) -> bool:
    """Whether these keys compare without trailing blanks. SQL Server pads a char(n), and files often do not."""
    return any(key.type.family == "text" and (key.narrow or key.type).is_padded for key in keys)


class RowFailures:
    """Describes the exceptions that a user's function raises for single rows.

    Only the first description carries a traceback, because formatting one costs far more than refusing a row.
    """

    def __init__(self, name: str) -> None:
        self._name, self._traced = name, False

    def describe(self, error: Exception) -> str:
        text, traced, self._traced = f"{type(error).__name__}: {error}", self._traced, True
        return text if traced else attach_trace(text, traceback_of(error))

    def call_each(
        self, function: Function, batch: pa.RecordBatch, arguments: Iterable[tuple[Any, ...]], fail: Fail
    ) -> Iterator[tuple[int, Any]]:
        """Yields each row's number and the function's result. The rows for which it raises are passed to `fail`."""
        failed: dict[int, str] = {}
        for row, given in enumerate(arguments):
            try:
                answer = function(*given)
            except Exception as error:
                failed[row] = self.describe(error)
            else:
                yield row, answer
        if failed:
            fail(batch.take(list(failed)), f"{self._name}'s function raised", list(failed.values()))


def take(batch: pa.RecordBatch, rows: Any) -> pa.RecordBatch:
    return batch.take(rows) if len(rows) else batch.slice(0, 0)
