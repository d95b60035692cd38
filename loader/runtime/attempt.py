"""The owner of everything that one attempt starts or creates."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from loader.contracts import BuildingSession, Destination, RunContext, Session
from loader.contracts.declared import worker_modules
from loader.contracts.refusals import RefusalSpool
from loader.runtime import fork_server
from loader.runtime.coordinator.pool import WorkerPool
from loader.runtime.coordinator.run_state import RunState
from loader.runtime.coordinator.scheduler import Scheduler
from loader.runtime.coordinator.sessions import Sessions
from loader.runtime.memory.budget import Budget
from loader.runtime.messages import Throttle
from loader.runtime.scratch import clear
from loader.support.steps import step


class Attempt:
    """A context manager for one attempt's processes, sessions, scratch files and stages.

    However the block ends, the processes are killed, which ends their connections, and then the spools and other
    files of the load are removed. A stage is dropped as soon as its group is published or has failed. If an error cuts
    the attempt short, there may be no connection left to do that, so every session drops old stages as it opens.

    `tick` is called at least ten times a second while the coordinator waits. It may raise to end the attempt.
    """

    def __init__(
        self, destinations: Sequence[Destination], context: RunContext, bounds: Budget, tick: Callable[[Self], None]
    ) -> None:
        self._is_throttled = False
        if fork_server.running:
            fork_server.running.preload([name for one in destinations for name in worker_modules(one)])
        with ExitStack() as stack:
            self._files = stack.enter_context(ExitStack())  # This is closed last, when no process can write any more.
            self.pool = WorkerPool(bounds.readers, bounds.parsers, bounds.writers, [d.embedded for d in destinations])
            stack.callback(self.pool.close)
            self.sessions = Sessions(self.pool, destinations, context, lambda: tick(self))
            stack.callback(self.sessions.stalls.close)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        with self._resources:
            if error_type is None:
                for target in range(len(self.sessions.destinations)):
                    self.sessions.call(target, Session.close)

    def before_killing(self, function: Callable[[], None]) -> None:
        """Has the function called when the workers have done all that they will, however the attempt ends."""
        self._resources.callback(function)

    def warm_up(self) -> None:
        """Starts one parser and one reader, which import their libraries while the sessions connect."""
        self.pool.parser(0)
        self.pool.reader(0)

    def load(self, state: RunState) -> None:
        """Loads and publishes the tables that are not done yet."""
        groups = state.form_groups(self.sessions.destinations)
        if state.builds:
            outputs = [[o for table in group.tables for o in table.outputs if o.target == 0] for group in groups]
            planned = [[(output.stage, output.options) for output in own] for own in outputs if own]
            with step("preparing the new tables", announce=False):
                self.sessions.call(0, BuildingSession.begin_build, planned, state.budget.writers[0])
        if groups:
            # The files that are already there were made by planning or by the sessions, and a retry needs them.
            self._files.callback(self._remove_files, state, set(self.sessions.context.scratch.iterdir()))
            Scheduler(self.pool, self.sessions, state.budget, groups, state.builds).run()
        if state.builds and not state.has_failed_table:
            with step("checking constraints and gathering statistics", announce=False):
                state.notes = self.sessions.call(0, BuildingSession.finish_build)

    def _remove_files(self, state: RunState, keep: set[Path]) -> None:
        scratch = self.sessions.context.scratch
        try:
            clear(scratch, {*keep, *scratch.glob(f"*{RefusalSpool.SUFFIX}")})
        except OSError:
            if state.unfinished:  # A spool that stayed would add its rows to those of the retry.
                raise

    def throttle_readers(self, throttled: bool) -> None:
        if throttled != self._is_throttled:
            self._is_throttled = throttled
            for reader in self.pool.workers("reader"):
                reader.send(Throttle(throttled))
