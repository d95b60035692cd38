"""One load's way from waiting to its result."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from loader.contracts import Staged
from loader.errors import Cancelled, LoaderError
from loader.results import PipelineResult, StageTime, StepResult
from loader.runtime.budget import Budget
from loader.runtime.ledger import Ledger
from loader.runtime.rejects import Rejects
from loader.runtime.resume import joined
from loader.runtime.work import Load


@dataclass(eq=False)
class Course:
    load: Load
    phase: Literal["waiting", "loading", "staged", "publishing", "done"] = "waiting"
    ledgers: list[Ledger] = field(default_factory=list)  # one for each job begun
    error: LoaderError | None = None
    started: float | None = None
    ended: float | None = None
    publish_seconds: float = 0
    unchanged: bool = False
    worth_retrying: bool = False

    def __post_init__(self) -> None:
        self.rejects = Rejects(self.load)

    @property
    def records(self) -> int:
        return self.ledgers[-1].total.records if self.ledgers else 0

    @property
    def progress(self) -> int:
        """In the units of the load's `size`."""
        if self.phase not in ("waiting", "loading"):
            return self.load.size
        return min(self.load.size, sum(ledger.progress for ledger in self.ledgers))

    def staged(self) -> list[tuple[int, Staged]]:
        fingerprint = joined([ledger.fingerprint for ledger in self.ledgers])
        return [
            (target, replace(staged, fingerprint=fingerprint, settings=self.load.settings))
            for ledger in self.ledgers
            for target, staged in ledger.staged()
        ]

    def finish(self) -> None:
        self.phase, self.ended = "done", time.monotonic()
        self.rejects.close(loaded=self.error is None and not self.unchanged)

    def result(self) -> PipelineResult:
        if self.unchanged:
            return PipelineResult(True, name=self.load.name, status="unchanged")
        loaded = self.error is None
        changes: dict[str, dict[str, int]] = {}
        steps, ignored, absent = [], [], []
        for ledger in self.ledgers:
            total = ledger.total
            steps.append(StepResult(ledger.job.source.name, "source", total.records, ledger.seconds["reader"]))
            for (kind, column), count in total.changes.items():
                changes.setdefault(kind, {})[column] = count
            ignored += sorted(total.ignored)
            if loaded and total.records:
                absent += [column.name for column in ledger.job.columns if column.name not in total.matched]
        return PipelineResult(
            success=loaded,
            total_rows=self.ledgers[-1].rows[0] if loaded else 0,
            elapsed=(self.ended or time.monotonic()) - self.started if self.started else 0,
            steps=steps,
            error=self.error,
            name=self.load.name,
            status=self.load.success if loaded else "cancelled" if isinstance(self.error, Cancelled) else "failed",
            refused=self.rejects.count,
            reject_file=self.rejects.kept,
            write_method=next((o.stage.method for ledger in self.ledgers for o in ledger.job.outputs), None),
            ignored_keys=ignored,
            absent_columns=absent,
            changes=changes,
        )


def stage_times(courses: Sequence[Course], budget: Budget) -> dict[str, StageTime]:
    """Between the start of the first load and the end of the last."""
    begun = [(course.started, course.ended) for course in courses if course.started and course.ended]
    if not begun:
        return {}
    span = max(end for _, end in begun) - min(start for start, _ in begun)
    ledgers = [ledger for course in courses for ledger in course.ledgers]
    work = {
        "reading": (budget.readers, sum(ledger.seconds["reader"] for ledger in ledgers)),
        "parsing": (budget.parsers, sum(ledger.seconds["parser"] for ledger in ledgers)),
        "writing": (sum(budget.writers), sum(ledger.seconds["writer"] for ledger in ledgers)),
        "publishing": (len(budget.writers), sum(course.publish_seconds for course in courses)),
    }
    return {name: StageTime(count, busy, max(0, count * span - busy)) for name, (count, busy) in work.items()}
