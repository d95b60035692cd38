"""Decides which loads would only put back the rows that their tables already hold."""

from collections.abc import Callable, Mapping, Sequence

from loader.catalog import TableName
from loader.catalog.graph import reachable
from loader.contracts import Fingerprinted, LastLoad
from loader.runtime.work import Load, parents_of

Histories = Sequence[Mapping[TableName, LastLoad]]  # one for each target


def joined(fingerprints: Sequence[str]) -> str:
    return "; ".join(fingerprints) if all(fingerprints) else ""


def _is_unchanged(load: Load, histories: Histories, count: Callable[[int, TableName], int]) -> bool:
    lasts = [(o.target, o.stage.table.name, histories[o.target].get(o.stage.table.name)) for o in load.outputs]
    if not load.settings or not all(last and last.settings == load.settings for *_, last in lasts):
        return False
    sources = (job.source for job in load.jobs)
    fingerprint = joined([source.fingerprint() if isinstance(source, Fingerprinted) else "" for source in sources])
    return bool(fingerprint) and all(
        last and last.fingerprint == fingerprint and last.rows == count(target, name) for target, name, last in lasts
    )


def unchanged(loads: Sequence[Load], histories: Histories, count: Callable[[int, TableName], int]) -> set[int]:
    """The numbers of those loads. A parent that may get new ids takes its children with it."""
    changed = [number for number, load in enumerate(loads) if not _is_unchanged(load, histories, count)]
    children: dict[int, list[int]] = {}
    for child, parents in parents_of(loads).items():
        for parent in parents:
            if any(column.identity for output in loads[parent].outputs for column in output.stage.table.columns):
                children.setdefault(parent, []).append(child)
    return set(range(len(loads))).difference(reachable(children, changed))
