"""Has the compiled lane convert one column of Arrow's text or numbers, by way of JSON."""

from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from loader.catalog import Column
from loader.coercion import rule_for
from loader.coercion.arrays import unchanged
from loader.coercion.temporal import DateTimeRule
from loader.contracts import Decoder, Tally
from loader.sources.fastlane import lane

_PARSED = ("bit", "integer", "decimal", "float", "date", "time", "datetime", "datetimeoffset", "uuid")


class CompiledColumn:
    def __init__(self, column: Column) -> None:
        # The caller has applied the remedies, and checks for NULLs.
        rules = replace(column.rules, null_if=None, trim=False, remove_nul=False)
        self._name, self._column = column.name, replace(column, name="v", nullable=True, rules=rules)
        self._rule = rule_for(self._column)

    @staticmethod
    def takes(column: Column) -> bool:
        return column.type.family in _PARSED and not column.type.validator and lane() == "compiled"

    @cached_property
    def _decoder(self) -> Decoder:
        from loader.sources.fastlane.decoder import FastDecoder

        return FastDecoder([self._column])

    def convert(self, array: pa.Array, tally: Tally) -> pa.Array | None:
        """Returns the array in the column's type. Returns None if a value is refused, or is no text or number."""
        if array.null_count == len(array):
            return None
        kind = array.type
        is_whole = pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and not kind.scale)
        # A date's rule tells a number from its text, so these stay without quotes.
        is_date = is_whole and isinstance(self._rule, DateTimeRule)
        if is_date:
            array = array.cast(pa.string())
        elif is_whole or pa.types.is_decimal(kind) or kind in (pa.float32(), pa.float64()):
            if not self._rule.holds_numbers:
                return None
            if (same := unchanged(array, self._rule)) is not None:
                return same
            # A number's shortest text is also what the rules take it for.
            array = (array.cast(pa.float64()) if kind == pa.float32() else array).cast(pa.string())
        elif not pa.types.is_string(kind):
            return None
        from loader.batches.json_columns import JsonColumn, records, strings  # Arrow's functions are slow to import.

        own, column = Tally(), JsonColumn(array) if is_date else strings(array)
        parts = [batch.column(0) for batch in self._decoder.decode(records(["v"], [column]), 0, own)]
        if own.refusals:
            return None
        tally.changes.update({(change, self._name): count for (change, _), count in own.changes.items()})
        return pa.concat_arrays(parts)
