"""The value rules for PostgreSQL and DuckDB types that match no SQL Server type."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from loader.batches.columns import spans
from loader.catalog import MAX, Column, SqlType
from loader.coercion.numbers import DecimalRule, IntegerRule, exact
from loader.coercion.rule import Number, Refused, Rule
from loader.coercion.text import TextRule

# PostgreSQL's greatest declared precision. Without a limit, the few bytes of 1e100000 would become a long text.
_MOST_DIGITS = 1000
# A number that is stored just as it is written. A zero would lose its minus sign.
_PLAIN_NUMBER = re.compile(r"(?:-(?=[0.]*[1-9]))?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,99})?")
_WIDE = Context(prec=2 * _MOST_DIGITS + 1, rounding=ROUND_HALF_UP)


class RangeRule(IntegerRule):
    """An integer whose range differs from that of the type that carries it, such as DuckDB's TINYINT or UBIGINT."""

    def many(self, values: Sequence[Any], kinds: set[type]) -> pa.Array | None:
        if kinds != {int}:
            return None
        numbers, (low, high) = [value for value in values if value is not None], self.type.bounds
        return pa.array(values, self.arrow) if low <= min(numbers) and max(numbers) <= high else None


class NumericRule(Rule):
    """A PostgreSQL numeric that does not fit in a T-SQL decimal. The result is the number's text, with no exponent."""

    def one(self, value: Any) -> str:
        assert self.type.native
        written = number = exact(value)
        if number.adjusted() >= _MOST_DIGITS and not number.is_zero():
            raise Refused(f"has more than {_MOST_DIGITS} digits before the point")
        if self.type.native.digits:
            precision, scale = self.type.native.digits
            number = number.quantize(Decimal(1).scaleb(-scale), context=_WIDE)
            if not number.is_zero() and number.adjusted() >= precision - scale:
                raise Refused("too large")
            self.changes["rounded"] += number != written
        elif int(number.as_tuple().exponent) < -_MOST_DIGITS:
            raise Refused(f"has more than {_MOST_DIGITS} digits after the point")
        return format(number.copy_abs() if number.is_zero() else number, "f")

    def many(self, values: Sequence[Any], kinds: set[type]) -> pa.Array | None:
        assert self.type.native
        if self.type.native.digits or not kinds <= {str, Number}:
            return None
        is_plain = all(_PLAIN_NUMBER.fullmatch(value) for value in values if value is not None)
        return pa.array(values, self.arrow) if is_plain else None


class ComputedNumericRule(DecimalRule):
    """A wide PostgreSQL numeric that is read as a decimal because the table has transforms.

    The column itself could hold a value that this rule refuses, so the message says which setting to change.
    """

    def one(self, value: Any) -> Decimal:
        number = exact(value)
        try:
            return super().one(number)
        except Refused:
            raise Refused(
                "has more digits than transforms are given for a numeric. Set its type in the source's columns"
            ) from None


class CharacterRule(TextRule):
    """Text whose length is counted in characters, or that must fit the database's encoding."""

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        kind, native = column.type, column.type.native
        assert native
        self._most, self._encoding, self._counts_bytes = native.characters, native.encoding, native.counts_bytes
        # A narrower type from the schema applies as well. A type of the same width only mirrors the target's limit.
        copied = kind.length == native.characters and not kind.uses_code_page
        self._declared = TextRule(replace(column, type=SqlType("nvarchar", MAX) if copied else kind))
        self._declared.changes = self.changes

    def one(self, value: Any) -> str:
        text = self._declared.one(value)
        try:
            text.encode(self._encoding or "utf-8")
        except UnicodeEncodeError as error:
            raise Refused(f"U+{ord(text[error.start]):04X} is not in the database's encoding") from None
        if self._most is None:
            return text
        kept = text.encode()[: self._most].decode(errors="ignore") if self._counts_bytes else text[: self._most]
        if text[len(kept) :].strip(" "):
            if not self.column.rules.truncate:
                length = f"{len(text.encode())} bytes" if self._counts_bytes else f"{len(text)} characters"
                raise Refused(f"{length} long")
            self.changes["truncated"] += 1
        return kept

    def fits(self, array: pa.Array) -> bool:
        offsets, data = spans(array)
        if self._encoding and data.max(initial=0) >= 128:
            return False
        short = self._most is None or np.diff(offsets).max(initial=0) <= self._most
        return bool(short and self._declared.fits(array))


def native_rule(column: Column) -> Rule | None:
    """Returns the rule for a column's native type, or None if the usual rule for its family applies."""
    native, family = column.type.native, column.type.family
    if native is None:
        return None
    if family == "text":
        return NumericRule(column) if native.is_numeric else CharacterRule(column)
    if family in ("integer", "decimal"):
        return RangeRule(column) if native.limits else ComputedNumericRule(column)
    return None
