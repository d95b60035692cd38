"""A whole run: it makes attempts until the tables are loaded or no retry can help, and then cleans up."""

import itertools
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from loader.catalog import Catalog
from loader.contracts import MB, RunContext, Script, Session
from loader.contracts.plan import TablePlan, Target
from loader.contracts.settings import RunSettings
from loader.errors import Cancelled, ConfigError, GroupError, LoaderError, explain
from loader.results import RunResult
from loader.runtime import fork_server
from loader.runtime.attempt import Attempt
from loader.runtime.coordinator.run_state import RunState
from loader.runtime.coordinator.table_run import TableRun
from loader.runtime.memory import budget, sizing
from loader.runtime.memory.monitor import MemoryMonitor
from loader.runtime.pickling import check_picklable
from loader.runtime.retry import seconds_until_retry
from loader.runtime.scratch import scratch_folder
from loader.support.cancellation import CancellationToken
from loader.support.steps import step

log = logging.getLogger("loader")

Preparer = Callable[[Sequence[TablePlan]], set[int]]  # Runs the plans' `prepare` scripts, and says whose failed.
Planner = Callable[[Sequence[Catalog], RunContext, Preparer], list[TablePlan]]
Watcher = Callable[[Sequence[TableRun]], None]

_CLEAN_UP_SECONDS = 6
_TABLES_A_MILLISECOND = 10  # For each so many tables, the watcher rests this long between calls.


class Run:
    def __init__(
        self,
        targets: Sequence[Target],
        plan: Planner,
        settings: RunSettings,
        watch: Watcher | None = None,
        cancel: CancellationToken | None = None,
        before: Sequence[Script] = (),
        after: Sequence[Script] = (),
        owns_process: bool = False,
        builds: bool = False,
        draft: Callable[[RunContext], list[TablePlan]] | None = None,
    ) -> None:
        """With `owns_process`, all the memory that this process uses counts against the run's limit.

        `draft` plans the run without changing anything, to find the least limit when the given one is far too small.
        """
        self._targets, self._plan, self._settings, self._watch = targets, plan, settings, watch
        self._cancel, self._owns_process = cancel or CancellationToken(), owns_process
        self._destinations = [target.destination for target in targets]
        self._limit = sizing.memory_limit(settings)
        self._bounds, needs = sizing.bounds_and_needs(settings, self._destinations)
        self._needs, self._draft = replace(needs, forks=bool(fork_server.running), builds=builds), draft
        self._state = RunState(before, after, self._bounds, self._needs, self._limit)
        self._retries: list[str] = []  # The cause of each.
        self._next_watch = 0.0

    def execute(self) -> RunResult:
        """Raises ConfigError, before any row has moved. Every other failure is in the result."""
        start, settings, state = time.monotonic(), self._settings, self._state
        started = datetime.now().astimezone()
        for destination in self._destinations:
            check_picklable(f"The destination {destination.name}", destination)
        for script in (*state.before.scripts, *state.after.scripts):
            check_picklable(f"The script {script.name}", script)
        with scratch_folder(settings.temp_dir) as scratch:
            context = RunContext(secrets.token_hex(4), scratch, settings.create_database, settings.timeout)
            self._refuse_tiny_limit(context)
            self._monitor = MemoryMonitor(self._limit, scratch, self._owns_process)
            try:
                error = self._attempt_with_retries(context)
            except Exception as mistake:
                self._clean_up(context, explain(mistake))
                raise
            if error:
                self._clean_up(context, error)
        result, elapsed = state.finish(error), time.monotonic() - start
        result = replace(result, run_id=context.id, started=started, retries=self._retries)
        return replace(result, elapsed=elapsed, peak_memory=self._monitor.peak, memory_limit=self._limit)

    def _refuse_tiny_limit(self, context: RunContext) -> None:
        """Refuses a limit that no run could keep to, before any worker is started or any script is run."""
        if self._limit >= (least := budget.least_limit(self._bounds, self._needs)):
            return
        plans = []
        with suppress(LoaderError, OSError):  # A script may have yet to make a table or a file.
            plans = self._draft(context) if self._draft else []
        if plans:
            raise budget.refusal(self._bounds, sizing.with_plans(self._needs, plans, self._destinations), self._limit)
        raise ConfigError(
            f"A memory limit of {self._limit // MB}M is too small. "
            f"Even the simplest run needs --memory-limit {least // MB}M."
        )

    def _attempt_with_retries(self, context: RunContext) -> LoaderError | None:
        """This is where a table is retried. It returns the error that ended the last attempt, if one did."""
        state, retries = self._state, self._settings.retries
        cause: LoaderError | None = None
        for retried in itertools.count():
            error: LoaderError | None = None
            try:
                self._attempt(context, cause, is_last=retried == retries)
            except (LoaderError, OSError) as failure:
                if isinstance(failure, ConfigError) and not state.is_planned:
                    raise
                error = explain(failure)
            except KeyboardInterrupt:
                error = Cancelled("interrupted")
            cause = error or state.retryable_error
            pause = seconds_until_retry(error, state.retryable_error is not None, retried, retries, state.has_begun)
            if pause is None:
                break
            self._retries.append(reason := (str(error) if error else self._failed_tables()).rstrip("."))
            log.warning("%s. Trying again in %d s (retry %d of %d).", reason, pause, retried + 1, retries)
            if self._cancel.wait(pause):
                return Cancelled("interrupted")
            context = replace(context, lock_wait=context.timeout)  # The server may not have released our lock yet.
        return error

    def _failed_tables(self) -> str:
        """Names each table that met a transient error, and that error. It leaves out the tables that they blocked."""
        failed = [t for t in self._state.table_runs if t.is_retryable and not isinstance(t.error, GroupError)]
        return ". ".join(f"{table.plan.name}: {table.error}".rstrip(".") for table in failed)

    def _attempt(self, context: RunContext, cause: LoaderError | None, is_last: bool) -> None:
        """Does whatever is left to do. In a retry, `cause` is the error that the previous attempt met."""
        state = self._state
        if self._cancel.cancelled:
            raise Cancelled("interrupted")
        with Attempt(self._destinations, context, self._bounds, self._tick) as attempt:
            attempt.before_killing(lambda: self._monitor.measure(attempt.pool.pids))
            attempt.warm_up()
            sessions = attempt.sessions
            with step("running the before scripts", announce=False):
                state.before.run(sessions)
            with step("opening the target and reading its tables", announce=False):
                catalogs = [sessions.call(n, Session.catalog, t.catalog) for n, t in enumerate(self._targets)]
            if state.is_planned and cause:
                state.resolve_commits(sessions.histories(), context.id, cause)
                state.restart_tables()
            else:
                for warning in (warning for catalog in catalogs for warning in catalog.warnings):
                    log.warning("%s", warning)
                with step("planning the run", announce=False), self._monitor.sampling(lambda: attempt.pool.pids):
                    plans = self._plan(catalogs, context, partial(state.prepare, sessions))
                    state.accept_plans(plans, sessions, self._settings)
            attempt.load(state)
            self._show_tables()
            if is_last or not state.retryable_error:
                with step("running the after scripts", announce=False):
                    state.after.run(sessions, only_always=state.has_failed_table)

    def _tick(self, attempt: Attempt) -> None:
        if self._cancel.cancelled:
            raise Cancelled("interrupted")
        attempt.throttle_readers(self._monitor.near_limit(attempt.pool.pids))
        if time.monotonic() >= self._next_watch:
            self._show_tables()

    def _show_tables(self) -> None:
        """Every message brings a tick, and a watcher looks at every table, so a run of many calls it less often."""
        if self._watch:
            self._watch(tables := self._state.table_runs)
            self._next_watch = time.monotonic() + min(0.1, len(tables) // _TABLES_A_MILLISECOND / 1000)

    def _clean_up(self, context: RunContext, error: LoaderError) -> None:
        """Tidies the targets over new connections, after an error has ended the last attempt."""
        state, context = self._state, replace(context, lock_wait=_CLEAN_UP_SECONDS)
        deadline = time.monotonic() + _CLEAN_UP_SECONDS

        def tick(attempt: Attempt) -> None:
            if time.monotonic() > deadline:
                raise Cancelled

        if state.is_planned:
            # Opening a target drops its old stages. If that cannot be done quickly, the next run will do it.
            with suppress(LoaderError, OSError), Attempt(self._destinations, context, self._bounds, tick) as attempt:
                state.resolve_commits(attempt.sessions.histories(), context.id, error)
            state.leave_commits_in_doubt(error)
        if state.has_begun:
            self._run_always_scripts(context)

    def _run_always_scripts(self, context: RunContext) -> None:
        """They undo the `before` scripts, so each one is tried even if another of them, or another target, fails."""
        after = self._state.after
        while pending := after.pending(only_always=True):
            try:
                with Attempt(self._destinations[:1], context, self._bounds, lambda attempt: None) as attempt:
                    after.run(attempt.sessions, only_always=True)
            except (LoaderError, OSError) as failure:
                if len(after.pending(only_always=True)) == len(pending):
                    names = ", ".join(script.name for script in pending.values())
                    log.warning("%s could not be run: %s", names, explain(failure))
                    return
                log.warning("%s", explain(failure))
