"""The value rule for a type on which the target's server has the last word."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from loader.coercion.rule import Rule
from loader.contracts import Spelling


class ValidatedRule(Rule):
    """Applies the usual rule, and then asks the server about the values that pass it."""

    def __init__(self, usual: Rule) -> None:
        super().__init__(usual.column)
        assert self.type.validator
        self._usual, self.validate = usual, self.type.validator.start(self.type)

    def move_counts(self, changes: Counter[tuple[str, str]], spellings: dict[str, Spelling]) -> None:
        self._usual.move_counts(changes, spellings)

    def convert(self, values: Sequence[Any], kinds: set[type]) -> tuple[pa.Array, dict[int, str]]:
        array, reasons = self._usual.convert(values, kinds)
        if array.null_count == len(array):
            return array, reasons
        array, refused = self.validate(array)
        return array, reasons | refused
