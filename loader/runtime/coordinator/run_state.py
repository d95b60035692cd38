"""What a run remembers from one attempt to the next. It holds no process and no connection."""

from collections.abc import Sequence

from loader.contracts import Destination, Script, Session
from loader.contracts.plan import TablePlan, publish_groups
from loader.contracts.settings import RunSettings
from loader.errors import Cancelled, LoaderError, WorkerError
from loader.results import RunResult
from loader.runtime.coordinator import resume
from loader.runtime.coordinator.publish_group import PublishGroup
from loader.runtime.coordinator.run_scripts import RunScripts
from loader.runtime.coordinator.sessions import Sessions
from loader.runtime.coordinator.table_result import stage_times, table_result
from loader.runtime.coordinator.table_run import TableRun
from loader.runtime.memory import advice
from loader.runtime.memory.budget import Budget, Needs
from loader.runtime.memory.sizing import budget_for, with_plans
from loader.runtime.pickling import check_picklable


class RunState:
    def __init__(
        self, before: Sequence[Script], after: Sequence[Script], bounds: Budget, needs: Needs, limit: int
    ) -> None:
        self._bounds, self._needs, self._limit = bounds, needs, limit
        self.builds = needs.builds  # whether the first target is a new database, which nobody else uses yet
        self.before, self.after = RunScripts(before), RunScripts(after)
        self._prepared: dict[int, RunScripts] = {}  # by the position of the plan
        self.budget = bounds  # Planning narrows it to what the tables need.
        self.is_planned = False
        self.notes: list[str] = []
        self.table_runs: list[TableRun] = []
        self._groups: list[PublishGroup] = []  # These are the groups of the latest attempt.

    @property
    def has_begun(self) -> bool:
        return self.is_planned or bool(self.before.started or self._prepared)

    @property
    def unfinished(self) -> list[TableRun]:
        return [table for table in self.table_runs if table.phase != "done"]

    @property
    def has_failed_table(self) -> bool:
        return any(table.error for table in self.table_runs)

    @property
    def retryable_error(self) -> LoaderError | None:
        """The error of the first table that another attempt might load."""
        return next((table.error for table in self.table_runs if table.is_retryable), None)

    def prepare(self, sessions: Sessions, plans: Sequence[TablePlan]) -> set[int]:
        """Runs each table's `prepare` scripts, once in the whole run. Returns the positions of those that fail."""
        for number, plan in enumerate(plans):
            check_picklable(f"{plan.name}: a source, function or script", (plan.jobs, plan.prepare))
            if plan.prepare:
                self._prepared.setdefault(number, RunScripts(plan.prepare, plan.prepare_target))
        for scripts in self._prepared.values():
            try:
                if not scripts.error:
                    scripts.run(sessions)
            except LoaderError as error:
                if error is not scripts.error or isinstance(error, Cancelled | WorkerError):
                    raise
        return {number for number, scripts in self._prepared.items() if scripts.error}

    def accept_plans(self, plans: Sequence[TablePlan], sessions: Sessions, settings: RunSettings) -> None:
        """Gives each plan a TableRun, skips the unchanged tables, and budgets memory for the others."""
        self.table_runs = [TableRun(plan, prepared=self._prepared.get(number)) for number, plan in enumerate(plans)]
        if settings.skip_unchanged:
            histories = sessions.histories()
            for number in resume.unchanged(plans, histories, lambda t, name: sessions.call(t, Session.count, name)):
                self.table_runs[number].skip()
        to_load = [table.plan for table in self.unfinished if not table.prepare_error]
        for plan in to_load:
            check_picklable(f"{plan.name}: a source, function or script", plan.jobs)
        self._needs = with_plans(self._needs, to_load, sessions.destinations)
        self.budget = budget_for(self._bounds, self._needs, settings, self._limit)
        self.is_planned = True

    def form_groups(self, destinations: Sequence[Destination]) -> list[PublishGroup]:
        """Sorts the unfinished tables into the groups that this attempt will publish."""
        tables = self.unfinished
        groups = publish_groups([table.plan for table in tables])
        self._groups = [PublishGroup([tables[n] for n in numbers], destinations) for numbers in groups]
        return self._groups

    def resolve_commits(self, histories: resume.Histories, run_id: str, cause: LoaderError) -> None:
        """Finds out from the state tables what became of the commits whose answers never came."""
        for group in self._groups:
            if group.is_publishing:
                group.resolve_commit(histories, run_id, cause)
        self._groups = []  # None of them is in doubt any longer.

    def leave_commits_in_doubt(self, cause: LoaderError) -> None:
        for group in self._groups:
            if group.is_publishing:
                group.leave_in_doubt(cause)

    def restart_tables(self) -> None:
        """Readies the tables for a retry. Those that are done, or have failed for good, are not loaded again."""
        for table in self.unfinished:
            if table.error and not table.is_retryable:
                table.finish()
        self.table_runs = [table if table.phase == "done" else table.restarted() for table in self.table_runs]

    def _advise_on_memory(self) -> None:
        for table in self.table_runs:
            if table.error and table.error.shortage:
                group = next((group.tables for group in self._groups if table in group.tables), [table])
                runs = (run for member in group for run in member.job_runs)
                staged = [(o.stage.table, run.counts.rows[n]) for run in runs for n, o in enumerate(run.job.outputs)]
                sizes = self.budget, self._bounds, self._needs, self._limit
                table.set_error(advice.with_limit(table.error, staged, *sizes))

    def finish(self, error: LoaderError | None) -> RunResult:
        """Ends the run. An unfinished table with no error of its own takes the run's."""
        for table in self.unfinished:
            table.set_error(table.error or error)
            table.finish()
        self._advise_on_memory()
        # When every table was loaded, nothing else in the result would show that scripts were left out.
        left_out = bool(error) and len(self.after.results) < len(self.after.scripts) and not self.has_failed_table
        return RunResult(
            tables=[table_result(table) for table in self.table_runs],
            error=error,
            notes=self.notes,
            stages=stage_times(self.table_runs, self.budget),
            before=self.before.results,
            after=self.after.results,
            scripts_failed=bool(self.before.error or self.after.error or left_out),
        )
