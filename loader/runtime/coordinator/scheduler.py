"""Gives jobs to the readers, largest table first, and publishes each group as soon as all of it is staged."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from loader.contracts import BuildingSession, Session
from loader.contracts.plan import Job
from loader.errors import ConnectionLost, DataError, LoaderError, TargetError, explain
from loader.runtime import pickling
from loader.runtime.coordinator import guarding
from loader.runtime.coordinator.pool import Worker, WorkerPool
from loader.runtime.coordinator.publish_group import Outcomes, PublishGroup
from loader.runtime.coordinator.sessions import Sessions
from loader.runtime.coordinator.table_run import TableRun
from loader.runtime.memory.budget import Budget
from loader.runtime.messages import Abandon, Committing, Flush, Flushed, Parsed, Read, ReadEnded, Reply, WriteFailed


@dataclass
class _RunningJob:
    table: TableRun
    reader: Worker | None  # None once the reader has finished with it
    unflushed: int | None = None  # how many Flush messages are unanswered; None until they are sent


def _without_sources(job: Job) -> Job:
    """The parsers need none, and a source may hold all its rows."""
    return replace(job, source=None, parts=tuple(map(_without_sources, job.parts)))  # type: ignore[arg-type]


class Scheduler:
    """An error in one table fails that table's group. A lost connection or a dead worker is raised instead."""

    def __init__(
        self, pool: WorkerPool, sessions: Sessions, budget: Budget, groups: Sequence[PublishGroup], builds: bool = False
    ) -> None:
        self._pool, self._sessions, self._budget, self._builds = pool, sessions, budget, builds
        self._all_groups = groups
        self._groups = {table: group for group in groups for table in group.tables}
        self._unstaged = {group: list(group.tables) for group in groups}  # Staged tables are dropped from the end.
        self._waiting = sorted(self._groups, key=lambda table: -table.plan.size)
        self._running: dict[int, _RunningJob] = {}  # by the job's number
        self._jobs_begun = 0
        # For each target, these are the groups that its session has been asked to publish, in order.
        self._publishing: list[deque[PublishGroup]] = [deque() for _ in sessions.destinations]
        self._free_readers = [pool.reader(number) for number in range(budget.readers)]
        for number in range(budget.parsers):
            pool.parser(number)
        for target, count in enumerate(budget.writers):
            for number in range(count):
                pool.writer(target, number).send((sessions.destinations[target], sessions.context, budget.allowance))

    def run(self) -> None:
        self._apply_early_guards()
        self._create_stages()
        self._work()
        if self._builds:
            # Publishing waits for the indexes that are being built. Any sooner, it would hold up other tables' too.
            for group in self._all_groups:
                self._publish_if_staged(group)
            self._work()

    def _work(self) -> None:
        while self._waiting or self._running or not self._sessions.idle:
            while self._waiting and self._free_readers:
                self._begin_job(self._waiting.pop(0))
            for worker, message in self._sessions.listen():
                if isinstance(message, Committing):
                    self._publishing[worker.target][0].announced = message.outcomes
                else:
                    self._handle(worker, message)

    def _apply_early_guards(self) -> None:
        for table in [table for table in self._waiting if table.prepare_error or table.plan.guard_failure]:
            if not table.goes_on_past(error := table.prepare_error or DataError(table.plan.guard_failure)):
                self._fail(table, error)
                table.set_error(error)  # It gives its own reason, even if its group had failed already.

    def _create_stages(self) -> None:
        """Creates them all at the start, because a session that is busy publishing could not create one later."""
        for table in list(self._waiting):
            try:
                if not table.error:
                    table.jobs = tuple(map(self._with_stages, table.jobs))
            except TargetError as error:
                if isinstance(error, ConnectionLost):
                    raise
                self._fail(table, error)

    def _with_stages(self, job: Job) -> Job:
        ordered = job.is_ordered or self._budget.parsers == 1
        outputs = (
            replace(o, stage=self._sessions.call(o.target, Session.stage, replace(o.stage, ordered=ordered)))
            for o in job.outputs
        )
        return replace(job, outputs=tuple(outputs))

    def _begin_job(self, table: TableRun) -> None:
        job, budget = table.jobs[len(table.job_runs)], self._budget
        try:
            sources = pickling.dumps([one.source for one in job.inputs])
            work = pickling.dumps((_without_sources(job), self._sessions.destinations, budget))
        except Exception as error:  # It could be pickled when the run was planned, but may have changed since.
            self._fail(table, explain(error))
            return
        self._jobs_begun += 1
        reader, ordered = self._free_readers.pop(0), job.is_ordered
        table.begin_job()
        self._running[self._jobs_begun] = _RunningJob(table, reader)
        reader.send(Read(self._jobs_begun, sources, work, budget.limits, budget.parsers, budget.lone_bytes, ordered))

    def _handle(self, worker: Worker, message: Parsed | ReadEnded | Flushed | WriteFailed) -> None:
        """A job ends when all of its chunks are parsed, and each writer has flushed the batches that it was sent."""
        number = message.output[0] if isinstance(message, Flushed | WriteFailed) else message.job
        running = self._running[number]
        job_run = running.table.job_runs[-1]
        if isinstance(message, ReadEnded):
            running.reader = None
            self._free_readers.append(worker)
        if isinstance(message, Parsed | ReadEnded):
            job_run.record(message)
        elif isinstance(message, WriteFailed):
            job_run.fail(message.error)
        elif running.unflushed:
            running.unflushed -= 1
            job_run.write_seconds[message.output[1]] += message.seconds
        if job_run.error:
            self._fail(running.table, job_run.error)
        if job_run.parsed and running.unflushed is None:
            running.unflushed = len(job_run.counts.batches)
            for (output, writer), count in job_run.counts.batches.items():
                self._pool.writer(job_run.job.outputs[output].target, writer).send(Flush((number, output), count))
        if running.unflushed == 0:
            del self._running[number]
            self._end_job(running.table)

    def _end_job(self, table: TableRun) -> None:
        group = self._groups[table]
        if table.error:
            self._close_if_idle(group)
            return
        table.end_job()
        if table.phase == "loading":
            self._waiting.insert(0, table)  # Its next job goes ahead of the tables that have not begun.
        elif (error := guarding.failure(table)) and not table.goes_on_past(error):
            self._fail(table, error)
        elif self._builds:
            for target, staged in (pair for job_run in table.job_runs for pair in job_run.staged("", "")):
                if target == 0:
                    self._sessions.start(target, partial(self._filled, table), BuildingSession.fill, staged)
        else:
            self._publish_if_staged(group)

    def _filled(self, table: TableRun, reply: Reply[None]) -> None:
        table.publish_seconds += reply.seconds
        if reply.error:
            self._fail(table, reply.error)

    def _publish_if_staged(self, group: PublishGroup) -> None:
        unstaged = self._unstaged[group]
        while unstaged and unstaged[-1].phase == "staged":
            unstaged.pop()
        if not unstaged and all(member.phase == "staged" and not member.error for member in group.tables):
            group.begin_publishing()
            self._publish_next(group)

    def _publish_next(self, group: PublishGroup) -> None:
        """Asks the group's next target to publish it. The commit itself is in that target's `Session.publish`."""
        if group.unpublished:
            target = group.next_target
            self._publishing[target].append(group)
            self._sessions.start(target, partial(self._published, target), Session.publish, group.unpublished[target])
        else:
            self._close_if_idle(group)

    def _published(self, target: int, reply: Reply[Outcomes]) -> None:
        group = self._publishing[target].popleft()
        for table in group.tables:
            table.publish_seconds += reply.seconds / len(group.tables)
        if reply.error:
            self._fail(group.target_failed(reply.error), reply.error)
        else:
            group.target_published(reply.value)
            self._publish_next(group)

    def _fail(self, culprit: TableRun, error: LoaderError) -> None:
        """Fails the table's group, and stops reading for it. Other groups go on."""
        if culprit.error:
            return
        group = self._groups[culprit]
        group.fail(culprit, error)
        self._waiting = [table for table in self._waiting if not table.error]
        for number, running in self._running.items():
            if running.table in group.tables and running.reader:
                running.reader.send(Abandon(number))
        self._close_if_idle(group)

    def _close_if_idle(self, group: PublishGroup) -> None:
        """Finishes the group's tables and drops their stages, unless a writer could still be using them."""
        if not any(running.table in group.tables for running in self._running.values()):
            for table in group.tables:
                if not table.is_retryable:  # Finishing would replace the previous run's reject file too soon.
                    table.finish()
                for output in table.outputs:  # A stage that cannot be dropped now is dropped by the next run.
                    self._sessions.start(output.target, lambda reply: None, Session.discard, output.stage)
