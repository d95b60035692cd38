"""The base class of the value rules, and the helpers that they share."""

import base64
import json
from collections import Counter
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow as pa

from loader.batches.columns import arrow_type
from loader.batches.jsontext import KNOWN_TYPES, Foreign, base64_of, is_nan, known
from loader.batches.jsontext import Number as Number
from loader.catalog import Column
from loader.contracts import Spelling, note_spellings

_TAKEN_AS_THEY_ARE = KNOWN_TYPES | {Number}
OUT_OF_RANGE = "set to NULL"  # the report's name for the work of null_if_out_of_range


class Refused(Exception):
    """The value cannot go in the column. The message says why."""


class OutOfRange(Refused):
    """The value is a valid date or time, but is outside the range of the column's type."""


class Verbatim:
    """Stands inside a list or a dict for values that have already been written as compact JSON."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def json_text(value: Any, storing: bool = False) -> str:
    """Returns compact JSON, with each number as it was written. With `storing`, an unsupported value raises Refused."""
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, Verbatim):
        return value.text
    if storing and (text := base64_of(value)) is not None:
        return json.dumps(text)
    value = value if type(value) is dict and not storing else known(value)
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, dict):
        members = (f"{_key_text(key, storing)}:{json_text(item, storing)}" for key, item in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(json_text(item, storing) for item in value) + "]"
    if isinstance(value, Foreign):
        if storing:
            raise Refused(no_conversion(value))
        return f"<{value.type_name}>"
    if isinstance(value, date | time):
        value = value.isoformat()
    elif isinstance(value, bytes | UUID):
        value = base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
    return json.dumps(value, ensure_ascii=False)


def _key_text(key: Any, storing: bool) -> str:
    text = json_text(key, storing)
    return text if text.startswith('"') else json.dumps(text, ensure_ascii=False)


def no_conversion(value: Foreign) -> str:
    return f"a value of type {value.type_name} has no exact conversion. Give it as text, or as another plain type"


class Rule:
    """Converts values to one column's type.

    A subclass defines its rule in `one`, and may add a fast path for a whole column in `many`. This base class is used
    for the types that we cannot load, which accept only NULL.
    """

    blank_is_null = True

    def __init__(self, column: Column) -> None:
        self.column, self.type = column, column.type
        self.arrow = arrow_type(column.type)
        self.holds_numbers = column.type.family in ("integer", "decimal", "float", "bit")
        self.changes: Counter[str] = Counter()
        self.spellings: dict[str, Spelling] = {}  # see Tally.spellings

    def move_counts(self, changes: Counter[tuple[str, str]], spellings: dict[str, Spelling]) -> None:
        """Moves this rule's counts of changed values, and what it has seen of hex and Base64, into the given totals."""
        changes.update({(kind, self.column.name): count for kind, count in self.changes.items() if count})
        note_spellings(spellings, self.spellings)
        self.changes.clear()
        self.spellings.clear()

    def one(self, value: Any) -> Any:
        """Converts one value to what Arrow takes for the column's type, or raises Refused."""
        raise Refused(f"the loader cannot load {self.type} values")

    def many(self, values: Sequence[Any], kinds: set[type]) -> pa.Array | None:
        """Converts all values at once, with the same result as `one`. Returns None if any needs a closer look."""
        return None

    def convert(self, values: Sequence[Any], kinds: set[type]) -> tuple[pa.Array, dict[int, str]]:
        """Returns the array, with NULL for each refused value, and the reason for each refused row.

        `kinds` is the set of the values' Python types, leaving out None.
        """
        if not kinds <= _TAKEN_AS_THEY_ARE:
            values = list(map(known, values))
            kinds = set(map(type, values)) - {NoneType}
        # Data frames use NaN for any missing value. In a numeric column it may be a failed calculation, so it stays.
        if kinds & {float, Decimal, Number} and not self.holds_numbers:
            values = [None if is_nan(value) else value for value in values]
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
                if isinstance(value, Foreign):
                    raise Refused(no_conversion(value))
                converted[row] = self.one(value)
            except Refused as refusal:
                if isinstance(refusal, OutOfRange) and self.column.rules.null_if_out_of_range:
                    self.changes[OUT_OF_RANGE] += 1
                else:
                    reasons[row] = str(refusal)
        return pa.array(converted, self.arrow), reasons
