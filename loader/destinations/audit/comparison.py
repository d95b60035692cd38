"""Adds up the digests of each stream, and says how two streams differ."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Sequence

from loader.catalog import TableName
from loader.contracts import Bytes, Outcome, Stage, Staged
from loader.destinations.audit.digest import ROW, ROW_AS_REQUIRED
from loader.destinations.no_database import NoDatabase
from loader.errors import DataError


class Comparer(NoDatabase):
    def __init__(self) -> None:
        self._sums: defaultdict[TableName, Counter[str]] = defaultdict(Counter)

    def write(self, stage: Stage, payload: Bytes, rows: int) -> None:
        self._sums[stage.name].update(pickle.loads(payload))

    def publish(self, group: Sequence[Staged]) -> dict[TableName, Outcome]:
        file, target = group
        if file.rows != target.rows:
            raise DataError(f"{file.origin} gives {file.rows:,} rows, and the target holds {target.rows:,}")
        ours, theirs = self._sums[file.stage.name], self._sums[target.stage.name]
        differing = {name for name in ours if (ours[name] - theirs[name]) % 2**64}
        if columns := [name for name in file.supplied if name in differing]:
            raise DataError(f"the target differs from {file.origin} in column {', '.join(columns)}")
        if (ROW_AS_REQUIRED if file.left_to_database else ROW) in differing:
            raise DataError(f"the target has the values of {file.origin}, but some are in the wrong rows")
        return {}

    def discard(self, stage: Stage) -> None:
        self._sums.pop(stage.name, None)
