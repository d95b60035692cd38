"""What the `plan` command shows: the kinds of table, the orders of staging and publishing, and any cycles."""

from collections.abc import Sequence
from dataclasses import dataclass

from loader.catalog.graph import cycles
from loader.contracts.plan import TablePlan, parents_of, publish_groups


@dataclass(frozen=True)
class Overview:
    basetype: list[str]  # these refer to no other table of the run
    regular: list[str]
    staging_order: list[str]
    publish_groups: list[list[str]]
    cycles: list[list[str]]
    self_references: list[str]
    parents: dict[str, list[str]]


def overview(loads: Sequence[TablePlan]) -> Overview:
    loads = sorted(loads, key=lambda load: load.name.lower())
    parents = {loads[n].name: [loads[p].name for p in found] for n, found in parents_of(loads).items()}
    tables = [(load.name, output.stage.table) for load in loads for output in load.outputs]
    return Overview(
        basetype=[name for name in parents if not parents[name]],
        regular=[name for name in parents if parents[name]],
        staging_order=[load.name for load in sorted(loads, key=lambda load: -load.size)],
        publish_groups=[[loads[number].name for number in group] for group in publish_groups(loads)],
        cycles=sorted(map(sorted, cycles(parents))),
        self_references=[name for name, table in tables if any(key.parent == table.name for key in table.foreign_keys)],
        parents=parents,
    )
