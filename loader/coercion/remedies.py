"""The remedies that change values: remove_nul, trim, null_if and ignore.

Only the decoders apply them, before a column's rule, so that they never touch what a transform has made.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pyarrow as pa

from loader.batches.columns import spans
from loader.catalog import Column
from loader.catalog.matching import column_setting
from loader.coercion import rule_for
from loader.coercion.rule import Rule, json_text
from loader.contracts.records import CURE, JSON_OBJECT, NULL_MARKERS, Tally

_BLANKS = " \t\r\n\xa0"
# The report counts the changed values under these names.
CHANGES = _NUL_REMOVED, TRIMMED, NULLED, _IGNORED = "NUL removed", "trimmed", "set to NULL by null_if", "ignored"
# What programs write for NULL, in lower case. A refusal of one of these suggests null_if.
_LIKELY_NULL = re.compile(r"\(?null\)?|<null>|\\n|\{\}|\[\]|#?n/?a|none|nil|nan|nat|-+|\?|0000-00-00[ 0:.]*")
# For each marker, bytes that a column must have to hold it. They are the ones that text least often has.
_MARKER_BYTES = dict(zip(NULL_MARKERS, (b"ULN", b"\\", b"{"), strict=True))
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d)?(\.\d+)?(?:Z|\+00:?00)?")
_MAY_BE_TEMPORAL = re.compile(r"\d[-:]\d|infinity")
_MAY_BE_NUMBER = re.compile(r"[-+]?([._\d]+([eE][-+]?[_\d]+)?|s?NaN|Infinity)|true|false")


def _moment(text: str) -> str:
    """Gives one spelling to a date and time, so that the marker 1900-01-01 also finds its midnight."""
    if not (found := _MOMENT.fullmatch(text)):
        return text
    clock = found[2] + (found[3] or ":00") + (found[4] or "").rstrip("0").rstrip(".")
    return found[1] if clock == "00:00:00" else f"{found[1]} {clock}"


def _number(text: str) -> str | Decimal:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    return number if number.is_finite() and text == text.strip() else text


def _is_value(column: Column, text: str) -> bool:
    usual = replace(column, type=replace(column.type, validator=None))  # A marker never reaches the server.
    return not rule_for(usual).convert([text], {str})[0].null_count


def _accepts(column: Column, text: str) -> bool:
    array, reasons = rule_for(column).convert([text], {str})  # A new rule keeps this trial out of the counts.
    return not reasons and (column.nullable or not array.null_count)


class Remedies:
    """One column's remedies. They are applied in this order: remove_nul, trim, null_if."""

    def __init__(self, column: Column) -> None:
        self._column, self._rules, kind = column, column.rules, column.type
        is_numeric = kind.family in ("integer", "decimal", "float") or kind.is_number_as_text
        self._comparable = _number if is_numeric else _moment if kind.has_date else str
        self.markers = frozenset(map(self._comparable, self._rules.null_if or ()))

    def __bool__(self) -> bool:
        return bool(self.markers or self._rules.remove_nul or self._rules.trim or self._rules.ignore)

    @property
    def mends_text(self) -> bool:
        """Whether `of_text` has anything to do."""
        return bool(self.markers or self._rules.trim) and not self._rules.ignore

    @property
    def hides_values(self) -> bool:
        """Whether null_if lists something that the column would take as a value, such as 0 or 1900-01-01."""
        return any(isinstance(marker, Decimal) or _is_value(self._column, marker) for marker in self.markers)

    def is_marker(self, value: Any) -> bool:
        """A value that is not text is compared as compact JSON."""
        if not self.markers or value is None or isinstance(value, bytes):
            return False
        if type(value) is str and value in (self._rules.null_if or ()):  # Trying it as a number or a date is slow.
            return True
        if type(value) is int and self._comparable is _number:
            return value in self.markers
        return self._comparable(value if isinstance(value, str) else json_text(value).strip('"')) in self.markers

    def may_mark(self, kind: pa.DataType) -> bool:
        """Whether some marker could be a value of this Arrow type, which is not text."""
        if pa.types.is_temporal(kind):
            return any(map(_MAY_BE_TEMPORAL.search, self._rules.null_if or ()))
        return any(map(_MAY_BE_NUMBER.fullmatch, self._rules.null_if or ()))

    def makes_null(self, text: str) -> bool:
        return self.is_marker(self.cleaned(text))

    def cleaned(self, text: str) -> str:
        text = text.replace("\0", "") if self._rules.remove_nul else text
        return text.strip(_BLANKS) if self._rules.trim else text

    def of_values(self, values: Sequence[Any], tally: Tally) -> list[Any]:
        rules, counts, mended = self._rules, Counter[str](), list(values)
        if rules.ignore:
            counts[_IGNORED], mended = sum(value is not None for value in values), [None] * len(values)
        if rules.remove_nul:
            for row in [row for row, value in enumerate(mended) if type(value) is str and "\0" in value]:
                mended[row] = mended[row].replace("\0", "")
                counts[_NUL_REMOVED] += 1
        if rules.trim:
            padded, mended = mended, [value.strip(_BLANKS) if type(value) is str else value for value in mended]
            counts[TRIMMED] = sum(type(old) is str and old != new for old, new in zip(padded, mended, strict=True))
        if self.markers:
            for row in [row for row, value in enumerate(mended) if self.is_marker(value)]:
                # Empty text is NULL in any case where the column is neither text nor binary.
                counts[NULLED] += mended[row] != "" or self._column.type.family in ("text", "binary")
                mended[row] = None
        self._count(counts, tally)
        return mended

    def reads_as_text(self, array: pa.Array) -> bool:
        """Whether `of_text` can stand in for `of_values`."""
        is_literal = self._comparable is str or not self._rules.null_if_has_digits
        if not (pa.types.is_string(array.type) and is_literal):
            return False
        return not self._rules.remove_nul or bool(spans(array)[1].all())

    def of_text(self, array: pa.Array, tally: Tally) -> pa.Array:
        """Does the same as `of_values` for an array of text at once. It removes no U+0000."""
        import pyarrow.compute as pc  # It is slow to import, and a plain load does not need it.

        counts = Counter[str]()
        if self._rules.trim:
            padded, array = array, pc.utf8_trim(array, _BLANKS)
            counts[TRIMMED] = pc.not_equal(pc.binary_length(padded), pc.binary_length(array)).true_count
        if self.markers:
            found = pc.is_in(array, pa.array(self._rules.null_if, pa.string()))
            if count := found.true_count:
                if "" in self.markers and self._column.type.family not in ("text", "binary"):
                    count -= pc.equal(array, "").true_count  # as in of_values
                # Taking the rows anew leaves no text under the NULLs.
                rows = pa.array(np.arange(len(array)), mask=found.to_numpy(zero_copy_only=False))
                counts[NULLED], array = count, array.take(rows)
        self._count(counts, tally)
        return array

    def count_ignored(self, array: pa.Array, tally: Tally) -> None:
        self._count(Counter({_IGNORED: len(array) - array.null_count}), tally)

    def _count(self, counts: Counter[str], tally: Tally) -> None:
        tally.changes.update({(kind, self._column.name): count for kind, count in counts.items() if count})


def cure(rule: Rule, shown: str) -> str:
    """A sentence that names the remedy for a refused value, which is given as JSON, or "" if none would cure it."""
    column, rules = rule.column, rule.column.rules

    def advice(purpose: str, **settings: Any) -> str:
        lines = (f"{column_setting(column.name, key)} = {json.dumps(value)}" for key, value in settings.items())
        return f"{CURE}{purpose}, set {' and '.join(lines)}"

    if shown == "null":
        return ""
    if type(rule) is Rule:
        return advice("leave the column empty", ignore=True) if column.nullable or column.optional else ""
    written = json.loads(shown) if shown.startswith('"') else shown
    text, needed = Remedies(column).cleaned(written), {}
    if "\0" in text:
        text, needed = text.replace("\0", ""), {"remove_nul": True}
        if _accepts(column, text.strip(_BLANKS) if rules.trim else text):
            return advice("drop that character", **needed)
    if text != text.strip(_BLANKS):
        text, needed = text.strip(_BLANKS), needed | {"trim": True}
        if _accepts(column, text):
            return advice("drop the blanks around it", **needed)
    if column.nullable and _LIKELY_NULL.fullmatch(text.lower()):
        return advice("load it as NULL", **needed, null_if=[*(rules.null_if or ()), text])
    return ""


def watches_markers(column: Column) -> bool:
    """Whether a column would store a null marker as text, and the user has not said what such text means."""
    kind = column.type
    is_text = kind.family == "text" and not (kind.is_number_as_text or kind.is_opaque or kind.is_clr)
    return is_text and column.rules.null_if is None and not column.rules.ignore


def note_markers(column: Column, array: pa.Array, tally: Tally) -> None:
    """Notes the null markers among a column's values. A search for single bytes first rules most columns out."""
    text = bytes(spans(array)[1])
    suspects = [marker for marker, rarest in _MARKER_BYTES.items() if all(map(text.__contains__, rarest))]
    if not suspects:
        return
    offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, array.offset * 4)
    widths = offsets[1:] - offsets[:-1]
    for marker in suspects:
        if len(rows := (widths == len(marker)).nonzero()[0]):
            words = np.ndarray(len(text) - len(marker) + 1, f"<u{len(marker)}", text, strides=(1,))
            if int.from_bytes(marker.encode(), "little") in words[offsets.take(rows) - np.intp(offsets[0])]:
                tally.markers.add((column.name, marker))
    if "{}" in suspects and ord("{") in np.frombuffer(text, np.uint8)[offsets[:-1][widths > 2] - offsets[0]]:
        tally.markers.add((column.name, JSON_OBJECT))
