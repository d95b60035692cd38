"""Converts Arrow arrays to a table's column types, under the same rules as any other value."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from loader.batches.columns import (
    DAY,
    LAST_TICK,
    MINUTE,
    UNIX_DAYS,
    Numbers,
    assemble,
    batch_schema,
    field_of,
    int64_array,
    is_valid,
    slots,
    spans,
)
from loader.batches.standard import exact_values, from_standard, plain_values
from loader.catalog import MAX, Column, SqlType
from loader.catalog.matching import near_misses
from loader.coercion import rule_for
from loader.coercion.records import kinds_of, note_refused, why_missing, without_rows
from loader.coercion.remedies import cure
from loader.coercion.rule import Rule, json_text
from loader.coercion.temporal import DateRule, DateTimeOffsetRule, DateTimeRule, round_ticks, tick_range
from loader.coercion.text import TextRule
from loader.contracts import Refusal, Tally

# An array in one of our internal Arrow types, with its SQL type. If the SQL type is None, the array is standard Arrow.
TypedArray = tuple[pa.Array, SqlType | None]


def _unchanged(array: pa.Array, current: SqlType, rule: Rule) -> pa.Array | None:
    """Returns the array in the rule's type if no value would be altered or refused, and otherwise None."""
    wanted = rule.type
    if isinstance(rule, TextRule) and current.family == "text":
        return array if rule.fits(array) else None
    if type(rule) is TextRule and current.family == "integer":
        return text if rule.fits(text := array.cast(pa.string())) else None
    if current == wanted:
        if wanted.family == "float":  # As in FloatRule, a negative zero becomes zero.
            with np.errstate(invalid="ignore"):  # The slot of a NULL may hold anything.
                return assemble(array.type, array, slots(array, f"f{array.type.byte_width}") + 0)
        return array
    if wanted.native or wanted.validator:  # the target has limits that the Arrow type does not enforce
        return None
    if {current.family, wanted.family} <= {"integer", "decimal"} and "money" not in wanted.name:
        with suppress(pa.ArrowInvalid):
            return array.cast(rule.arrow)
    if current.family == wanted.family == "binary" and wanted.name != "binary":
        return array if wanted.length == MAX or np.diff(spans(array)[0]).max(initial=0) <= wanted.length else None
    if current.family == wanted.family and current.family in ("time", "datetime", "datetimeoffset"):
        instants = field_of(array, "utc") if current.family == "datetimeoffset" else array
        ticks = slots(instants, np.int64)[is_valid(array)]
        low, high, _ = tick_range(wanted)
        return array if ((round_ticks(wanted, ticks) == ticks) & (low <= ticks) & (ticks <= high)).all() else None
    return None


def _without_format(rule: Rule) -> Rule:
    """Returns a rule that shares this one's counts, and has no date_format."""
    plain = rule_for(replace(rule.column, rules=replace(rule.column.rules, date_format=None)))
    plain.changes = rule.changes
    return plain


def _retimed(array: pa.Array, current: SqlType, rule: Rule) -> pa.Array | None:
    """Converts dates and times to another type that has a date. Returns None if any might be refused."""
    if type(rule) not in (DateRule, DateTimeRule, DateTimeOffsetRule):
        return None
    minutes = np.zeros(len(array), np.int64)
    if current.family == "date":
        written = (slots(array, np.int32).astype(np.int64) + UNIX_DAYS) * DAY
    elif current.family == "datetimeoffset":
        minutes = slots(field_of(array, "offset"), np.int16).astype(np.int64)
        written = slots(field_of(array, "utc"), np.int64) + minutes * MINUTE
    elif current.family == "datetime":
        written = slots(array, np.int64)
    else:
        return None
    low, high, _ = tick_range(rule.type)
    written = np.where(is_valid(array), written, low)
    ticks = written // DAY * DAY if type(rule) is DateRule else round_ticks(rule.type, written)
    if not ((low <= ticks) & (ticks <= high)).all():
        return None
    rounded = int(np.count_nonzero((ticks != written) & is_valid(array)))
    if type(rule) is DateRule:
        return None if rounded else assemble(rule.arrow, array, (ticks // DAY - UNIX_DAYS).astype(np.int32))
    if type(rule) is DateTimeRule:
        rule.changes["rounded"] += rounded
        return assemble(rule.arrow, array, ticks)
    minutes *= is_valid(array)
    utc = ticks - minutes * MINUTE
    if not ((utc >= 0) & (utc <= LAST_TICK)).all():
        return None
    rule.changes["rounded"] += rounded
    parts = assemble(pa.int64(), array, utc), assemble(pa.int16(), array, minutes.astype(np.int16))
    return pa.Array.from_buffers(rule.arrow, len(array), parts[0].buffers()[:1], array.null_count, children=parts)


def unchanged(array: pa.Array, rule: Rule) -> pa.Array | None:
    """Returns a standard array in the rule's type, if that takes no more than a cast."""
    return _unchanged(*typed, rule) if (typed := from_standard(array)) else None


def convert(array: pa.Array, current: SqlType | None, rule: Rule) -> tuple[pa.Array, dict[int, tuple[str, str]]]:
    """Returns the converted array, with NULL for each refused value, and each refused row's value and reason."""
    if current is None:
        array, current = from_standard(array) or (array, None)
    if current and (same := _unchanged(array, current, rule)) is not None:
        return same, {}
    is_dated = current.has_date if current else pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)
    if is_dated and rule.column.rules.date_format and rule.type.has_date:
        rule = _without_format(rule)  # A format such as %Y-%d-%m would misread the text that we make of a date.
    if current and (retimed := _retimed(array, current, rule)) is not None:
        return retimed, {}
    return convert_values(exact_values(array, current) if current else plain_values(array), rule)


def convert_values(values: list[Any], rule: Rule) -> tuple[pa.Array, dict[int, tuple[str, str]]]:
    """Does the same as `convert`, for Python values."""
    array, reasons = rule.convert(values, kinds_of(values))
    return array, {row: (json_text(values[row]), reason) for row, reason in reasons.items()}


class ArrayConverter:
    def __init__(self, columns: Sequence[Column], from_source: Iterable[str] = ()) -> None:
        """A remedy can cure only what a source gave, so one is suggested only for the columns in `from_source`."""
        self._curable = {name.lower() for name in from_source}
        self._rules = [rule_for(column) for column in columns]
        self._schema = batch_schema(columns)

    def batch(self, arrays: Mapping[str, TypedArray | list[Any]], positions: Numbers, tally: Tally) -> pa.RecordBatch:
        """Builds a batch without the refused rows. `arrays` is keyed by lower-case name; a missing column is NULL.

        A column may also be given as a list of Python values.
        """
        converted = []
        refusals: dict[int, Refusal] = {}
        for rule in self._rules:
            column, given = rule.column, arrays.get(rule.column.name.lower())
            if isinstance(given, list):
                array, refused = convert_values(given, rule)
            else:
                array, refused = convert(*given, rule) if given else (pa.nulls(len(positions), rule.arrow), {})
            if column.name.lower() in self._curable:
                refused = {row: (value, reason + cure(rule, value)) for row, (value, reason) in refused.items()}
            converted.append(array)
            rule.move_counts(tally.changes, tally.spellings)
            if array.null_count and not (column.nullable or column.optional):
                is_explained = given is None and (column.rules.ignore or near_misses(tally.ignored, [column]))
                reason = why_missing(column, tally.ignored) if is_explained else "the column is NOT NULL"
                for row in np.flatnonzero(~is_valid(array)).tolist():
                    refused.setdefault(row, ("null", reason))
            note_refused(refusals, rule, positions, refused.items())
        tally.refusals.extend(refusals.values())
        batch = pa.RecordBatch.from_arrays([*converted, int64_array(positions)], schema=self._schema)
        return without_rows(batch, list(refusals))
