"""What the rules of all types have in common."""

import json
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from loader.catalog import Column
from loader.columns import arrow_type

NoneType = type(None)


class Refused(Exception):
    """The value cannot go in the column. The message says why."""


class OutOfRange(Refused):
    """A real date that the column's type cannot hold."""


class Number(str):
    """A JSON number exactly as it was written."""

    __slots__ = ()


def json_text(value: Any) -> str:
    """Compact JSON that keeps each number's spelling."""
    if isinstance(value, Number | Decimal):
        return str(value)
    if isinstance(value, dict):
        return "{" + ",".join(f"{json_text(str(key))}:{json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(json_text, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


class Rule:
    """`one` defines a type's rule. `many` is a short cut for a column in which nothing is in doubt.

    This class itself serves the types that we cannot load, which take only NULL.
    """

    blank_is_null = True

    def __init__(self, column: Column) -> None:
        self.column, self.type = column, column.type
        self.arrow = arrow_type(column.type)
        self.changes: Counter[str] = Counter()

    def one(self, value: Any) -> Any:
        """The value as `build` takes it. Raises Refused."""
        raise Refused(f"the loader cannot load {self.type} values")

    def many(self, values: Sequence[Any], kinds: set[type]) -> pa.Array | None:
        return None

    def build(self, values: list[Any]) -> pa.Array:
        return pa.array(values, self.arrow)

    def convert(self, values: Sequence[Any], kinds: set[type]) -> tuple[pa.Array, dict[int, str]]:
        """The column, with NULL for each refused value, and the reasons by row. `kinds` leaves out None."""
        if not kinds:
            return pa.nulls(len(values), self.arrow), {}
        try:
            if (array := self.many(values, kinds)) is not None:
                return array, {}
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass  # some value is bad, and `one` will say which
        converted: list[Any] = [None] * len(values)
        reasons = {}
        for row, value in enumerate(values):
            if value is None or (self.blank_is_null and isinstance(value, str) and not value.strip()):
                continue
            try:
                converted[row] = self.one(value)
            except Refused as refusal:
                if isinstance(refusal, OutOfRange) and self.column.rules.null_if_out_of_range:
                    self.changes["set to NULL"] += 1
                else:
                    reasons[row] = str(refusal)
        return self.build(converted), reasons
