"""The work that a plan gives the runtime."""

from dataclasses import dataclass

from loader.catalog import Column
from loader.contracts import PublishOptions, Source, Stage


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


@dataclass(frozen=True)
class Load:
    """All that one result stands for. Its jobs run one after another."""

    name: str
    jobs: tuple[Job, ...]
    size: int

    @property
    def outputs(self) -> list[Output]:
        return [output for job in self.jobs for output in job.outputs]


Group = list[Load]  # published together, parents first
