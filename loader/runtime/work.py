"""The work that a plan gives the runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loader.catalog import Column
from loader.catalog.graph import groups
from loader.contracts import PublishOptions, Source, Stage
from loader.results import Status


@dataclass(frozen=True)
class Output:
    target: int  # which of the run's destinations
    stage: Stage
    options: PublishOptions


@dataclass(frozen=True)
class Job:
    """One pass over one source."""

    source: Source
    origin: str  # names the source in messages
    columns: tuple[Column, ...]
    outputs: tuple[Output, ...] = ()
    tolerant: bool = False  # whether some refusals are allowed, so that all must be reported


@dataclass(frozen=True)
class Load:
    """All that one result stands for. Its jobs run one after another."""

    name: str
    jobs: tuple[Job, ...]
    size: int
    settings: str = ""  # all but the sources that decides which rows result
    most_rejects: int = 0
    most_rejects_percent: float = 0
    reject_file: Path | None = None
    success: Status = "loaded"

    @property
    def outputs(self) -> list[Output]:
        return [output for job in self.jobs for output in job.outputs]


def parents_of(loads: Sequence[Load]) -> dict[int, list[int]]:
    """For each load's number, those of the loads whose tables its own refer to."""
    owners = {(o.target, o.stage.table.name): number for number, load in enumerate(loads) for o in load.outputs}
    return {
        number: sorted(
            {owners.get((o.target, key.parent), number) for o in load.outputs for key in o.stage.table.foreign_keys}
            - {number}
        )
        for number, load in enumerate(loads)
    }


def publish_groups(loads: Sequence[Load]) -> list[list[int]]:
    """The numbers of the loads that are published together, parents first."""
    return groups(parents_of(loads))
