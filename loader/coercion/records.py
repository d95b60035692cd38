"""Converts records (dictionaries) to typed Arrow batches, checking one column at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from loader.batches.columns import Numbers, batch_schema, is_valid
from loader.batches.jsontext import known
from loader.catalog import Column
from loader.catalog.matching import MATCH_LOOSELY, KeyMatcher, near_misses
from loader.coercion import rule_for
from loader.coercion.remedies import Remedies, cure, note_markers, watches_markers
from loader.coercion.rule import Rule, json_text
from loader.contracts import INDEX_MASK, MOST_IGNORED_KEYS, Malformed, Refusal, Tally
from loader.contracts.records import CURE

Record = dict[str, Any]

# Bounds a batch's memory when records are far smaller than the table is wide.
_CELLS_A_BATCH = 200_000
_SHOWN_CHARACTERS = 60


class Lossy(NamedTuple):
    """Accompanies records from a parser that reads numbers as floats, and so may have lost digits.

    `floats_are_exact` says whether no digits were lost. `as_written` parses the records again, exactly.
    """

    floats_are_exact: Callable[[], bool]
    as_written: Callable[[], Sequence[Record]]


class Inexact(Exception):
    """The fast parser lost something that these columns need, so the records must be parsed again, exactly."""


def refuse(rule: Rule, index: int, value: str, reason: str) -> Refusal:
    shown = value if len(value) <= _SHOWN_CHARACTERS else value[:_SHOWN_CHARACTERS] + "..."
    kind = rule.type.native.name if rule.type.native else str(rule.type)
    return Refusal(index, rule.column.name, shown, kind, reason)


def note_refused(
    refusals: dict[int, Refusal], rule: Rule, positions: Numbers, refused: Iterable[tuple[int, tuple[str, str]]]
) -> None:
    """Takes one column's refused rows, each with its value and reason. A row's first refusal carries its later ones."""
    shared: dict[tuple[str, str], Refusal] = {}
    for row, fault in refused:
        if row not in refusals:
            refusals[row] = refuse(rule, int(positions[row]) & INDEX_MASK, *fault)
        else:
            if fault not in shared:
                shared[fault] = refuse(rule, 0, *fault)
            refusals[row].others += (shared[fault],)


def why_missing(column: Column, keys: Iterable[str]) -> str:
    """The reason to refuse a record that has only these keys, and no value for this NOT NULL column."""
    if column.rules.ignore:
        return "the column is ignored, but is NOT NULL and has no default"
    advice = "".join(f"{CURE}match the key {key}, {MATCH_LOOSELY}" for key, _ in near_misses(keys, [column])[:1])
    return f"the record has no such key, and the column is NOT NULL{advice}"


def empty_rows(arrays: Sequence[pa.Array]) -> list[int]:
    """Returns the indexes of the rows that are NULL in every column."""
    if not arrays or not all(array.null_count for array in arrays):
        return []
    rows: list[int] = np.flatnonzero(~reduce(np.logical_or, map(is_valid, arrays))).tolist()
    return rows


def without_rows(batch: pa.RecordBatch, rows: Sequence[int]) -> pa.RecordBatch:
    if not rows:
        return batch
    keep = np.ones(len(batch), bool)
    keep[list(rows)] = False
    return batch.filter(pa.array(keep))


class RecordConverter:
    def __init__(self, columns: Sequence[Column]) -> None:
        self.rules = [rule_for(column) for column in columns]
        self.schema = batch_schema(columns)
        self.remedies = [Remedies(column) for column in columns]
        self.watched = [slot for slot, column in enumerate(columns) if watches_markers(column)]
        self._matcher = KeyMatcher(columns)

    def batches(
        self, records: Sequence[Record], positions: Numbers, tally: Tally, lossy: Lossy | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Converts the records, leaving out refused ones and noting them in the tally.

        If `lossy` is given, this may raise Inexact. It does so before any batch is yielded or any record is counted.
        """
        keys, floats_are_exact = self._keys(records, tally), lossy.floats_are_exact if lossy else None
        if floats_are_exact and any(len(spellings) > 1 for spellings in keys):
            raise Inexact  # two keys name one column, and the fast parser does not keep which came last
        if any(len({str(key).lower() for key in spellings}) > 1 for spellings in keys):
            for index, record in enumerate(records):
                if clash := self._matcher.clash(record):
                    raise Malformed(index, clash)
        step = max(1, _CELLS_A_BATCH // max(1, len(self.rules)))
        if floats_are_exact and len(records) > step:
            for rule, spellings in zip(self.rules, keys, strict=True):
                require_exact(rule, kinds_of(_values(records, spellings)), floats_are_exact)
        for start in range(0, len(records), step):
            part = records[start : start + step]
            columns = [_values(part, spellings) for spellings in keys]
            kinds = list(map(kinds_of, columns))
            if floats_are_exact:
                for rule, found in zip(self.rules, kinds, strict=True):
                    require_exact(rule, found, floats_are_exact)

            def written(row: int, start: int = start) -> Record:
                return (lossy.as_written() if lossy else records)[start + row]

            yield self._convert(part, written, keys, columns, kinds, positions[start : start + step], tally)

    def _keys(self, records: Sequence[Record], tally: Tally) -> list[list[str]]:
        """Returns, for each column, the keys that name it in these records. They may differ in case."""
        keys: list[list[str]] = [[] for _ in self.rules]
        for key in sorted(set[str]().union(*records), key=str):
            if (slot := self.slot_of(str(key), tally)) is not None:
                keys[slot].append(key)
        return keys

    def is_keyless(self, record: Record) -> bool:
        """Whether the record has keys, and none of them is a column."""
        return bool(record) and not any(self._matcher.slot(key) is not None for key in record)

    def slot_of(self, key: str, tally: Tally) -> int | None:
        """Returns the index of the key's column, or None. The tally records the key as matched or ignored."""
        if (slot := self._matcher.slot(key)) is not None:
            tally.matched.add(self.rules[slot].column.name)
        elif len(tally.ignored) < MOST_IGNORED_KEYS:
            tally.ignored.add(key[:128])
        return slot

    def _convert(
        self,
        records: Sequence[Record],
        written: Callable[[int], Record],
        keys: list[list[str]],
        columns: list[list[Any]],
        kinds: list[set[type]],
        positions: Numbers,
        tally: Tally,
    ) -> pa.RecordBatch:
        arrays = []
        refusals: dict[int, Refusal] = {}
        for rule, remedies, spellings, values, found in zip(
            self.rules, self.remedies, keys, columns, kinds, strict=True
        ):
            mended = remedies.of_values(values, tally) if remedies else values
            array, reasons = rule.convert(mended, kinds_of(mended) if remedies else found)
            unfit = set(reasons)
            arrays.append(array)
            rule.move_counts(tally.changes, tally.spellings)
            missing = set()
            if array.null_count and not rule.column.nullable:
                for row in np.flatnonzero(~is_valid(array)).tolist():
                    if not rule.column.rules.ignore and any(key in records[row] for key in spellings):
                        reasons.setdefault(row, "the column is NOT NULL")
                    elif not rule.column.optional:
                        reasons[row] = why_missing(rule.column, (key for key in tally.ignored if key in records[row]))
                        missing.add(row)
            refused = []
            for row, reason in reasons.items():
                value = values[row] if isinstance(values[row], str | None) else _values([written(row)], spellings)[0]
                shown = "nothing" if row in missing else json_text(known(value))
                refused.append((row, (shown, reason + cure(rule, shown) if row in unfit else reason)))
            note_refused(refusals, rule, positions, refused)
        tally.refusals.extend(refusals.values())
        taken = (row for row in empty_rows(arrays) if row not in refusals)
        tally.keyless += [int(positions[row]) & INDEX_MASK for row in taken if self.is_keyless(records[row])]
        batch = pa.RecordBatch.from_arrays([*arrays, pa.array(positions, pa.int64())], schema=self.schema)
        batch = without_rows(batch, list(refusals))
        for slot in self.watched:
            note_markers(self.rules[slot].column, batch.column(slot), tally)
        return batch


def _values(records: Sequence[Record], keys: list[str]) -> list[Any]:
    if not keys:
        return [None] * len(records)
    if len(keys) > 1:
        return [next((record[key] for key in reversed(record) if key in keys), None) for record in records]
    try:
        return list(map(itemgetter(keys[0]), records))
    except KeyError:
        return [record.get(keys[0]) for record in records]


def kinds_of(values: list[Any]) -> set[type]:
    """Returns the Python types of the values that are not None."""
    return set(map(type, values)) - {NoneType}


def require_exact(rule: Rule, kinds: set[type], floats_are_exact: Callable[[], bool]) -> None:
    """Raises Inexact if reading numbers as floats may have changed a value that this rule needs."""
    if rule.column.rules.ignore:
        return
    if rule.holds_numbers:
        needs_digits = rule.type.family != "float" or bool(rule.column.rules.null_if)
        lost = float in kinds and needs_digits and not floats_are_exact()
        # null_if compares these by their text, in which -0 is not 0.
        spelled = kinds - {str, bool} if rule.type.family == "bit" else kinds & {list, dict}
        lost |= bool(spelled) and rule.column.rules.null_if_has_digits
    else:
        lost = not kinds <= {str, bool}  # this column needs a number's original text
    if lost:
        raise Inexact
