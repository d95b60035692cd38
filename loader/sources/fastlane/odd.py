"""Applies a column's rule to its odd values: the valid JSON that the compiled parser did not convert."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from loader.batches.columns import int64_array
from loader.coercion.records import kinds_of
from loader.coercion.remedies import Remedies
from loader.coercion.rule import Rule
from loader.contracts import Tally
from loader.sources.fastlane import _native
from loader.sources.json.decode import parse_values


def with_odd_values(
    array: pa.Array, odd: "_native.OddValues", rule: Rule, remedies: Remedies, tally: Tally
) -> tuple[pa.Array, Iterable[int]]:
    """Returns the array with the odd values in place of their NULLs, and the rows whose values were refused."""
    rows = np.frombuffer(odd[0], np.int32)
    values = parse_values(odd[1], rule)
    values = remedies.of_values(values, tally) if remedies else values
    converted, reasons = rule.convert(values, kinds_of(values))
    rule.move_counts(tally.changes, tally.spellings)
    if len(rows) < len(array):
        order = np.arange(len(array))
        order[rows] = len(array) + np.arange(len(rows))
        converted = pa.concat_arrays([array, converted]).take(int64_array(order))
    return converted, rows[list(reasons)].tolist()
