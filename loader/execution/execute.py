"""The one way from pipelines to a finished run, for every command and for the library."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from loader.catalog import Catalog
from loader.contracts import RunContext, Script
from loader.contracts.plan import TablePlan, Target
from loader.contracts.settings import RunSettings, Settings
from loader.errors import Cancelled, ConfigError, explain, redact
from loader.execution.inputs import input_of, live_catalog, targets_of
from loader.pipeline import Pipeline
from loader.planning.planner import Context, Input, plan
from loader.planning.purposes import Load, Preview, Purpose
from loader.plugins.base import sharing_rows
from loader.results import PipelineResult, RunResult, Status
from loader.runtime.run import Preparer, Run, Watcher
from loader.sources import fastlane
from loader.support.cancellation import CancellationToken


def execute(
    pipelines_for: Callable[[Catalog], Sequence[Pipeline]],
    targets: Sequence[Target],
    purpose: Purpose,
    settings: RunSettings,
    before: Sequence[Script] = (),
    after: Sequence[Script] = (),
    cancel: CancellationToken | None = None,
    watch: Watcher | None = None,
    owns_process: bool = False,
) -> RunResult:
    """Opens the targets, plans against their catalogs, and carries out the plans.

    The pipelines are asked for only once the first target's catalog is known, because a `before` script may create
    the tables that they fill.
    """
    if purpose.reads_targets:
        targets = [replace(target, catalog=live_catalog(target, settings.timeout)) for target in targets]
    substitute_target = purpose.substitute_target(targets)
    limit = settings.limit if isinstance(settings, Settings) else None  # Only a Registry's settings have one.

    def make_plans(
        catalogs: Sequence[Catalog], run: RunContext, prepare: Preparer, limit: int | None = limit
    ) -> list[TablePlan]:
        known = (
            targets if substitute_target else [replace(t, catalog=c) for t, c in zip(targets, catalogs, strict=True)]
        )
        pipelines = pipelines_for(known[0].catalog)
        try:
            context, unready = Context([Input(0)] * len(pipelines), run.id, run.scratch, settings.ignore_guards), set()
            if purpose.writes and any(pipeline.prepare for pipeline in pipelines):
                # Planning first means that no script is run if the flow has a mistake.
                unready = prepare(plan(pipelines, known, purpose, context))
            if limit is None:
                sources = sharing_rows([pipeline.source for pipeline in pipelines], run.scratch)
                pipelines = [replace(one, source=source) for one, source in zip(pipelines, sources, strict=True)]
            inputs = [Input(0) if number in unready else input_of(one) for number, one in enumerate(pipelines)]
            if limit is not None:
                from loader.execution.subset import cut  # This imports pyarrow, which a plain load does not need.

                # A first plan, which is never run, shows which columns are keys.
                draft = plan([purpose.select(pipeline, known) for pipeline in pipelines], known, Purpose(), context)
                ready = [number for number in range(len(draft)) if number not in unready]
                subsets = cut([draft[n] for n in ready], limit, run.scratch, cancel, isinstance(purpose, Preview))
                for number, subset in zip(ready, subsets, strict=True):
                    inputs[number] = replace(subset, ages=inputs[number].ages)
            return list(plan(pipelines, known, purpose, replace(context, inputs=inputs)))
        except Exception as error:
            if isinstance(error, ConfigError) or not any(
                step.traits.secrets for p in pipelines for step in p.all_steps
            ):
                raise
            redacted = redact(explain(error))  # A user's source may have quoted a value that was to be masked.
            raise redacted from redacted.__cause__

    def draft(run: RunContext) -> list[TablePlan]:
        unknown = [] if substitute_target else [target for target in targets if not target.catalog.tables]
        catalogs = [live_catalog(t, settings.timeout) if t in unknown else t.catalog for t in targets]
        return make_plans(catalogs, run, lambda plans: set(), None)

    opened = [substitute_target] if substitute_target else targets
    run = Run(opened, make_plans, settings, watch, cancel, before, after, owns_process, purpose.builds, draft)
    return run.execute()


def load_pipelines(
    pipelines: Sequence[Pipeline], before: Sequence[Script], after: Sequence[Script], cancel: CancellationToken | None
) -> list[PipelineResult]:
    """Loads pipelines that were built in Python."""
    fastlane.warn_if_missing()
    targets = targets_of([sink for pipeline in pipelines for sink in pipeline.sinks])
    run = execute(lambda _: pipelines, targets, Load(), pipelines[0].settings, before, after, cancel)
    return each_result(run, [pipeline.name for pipeline in pipelines])


def each_result(run: RunResult, names: Sequence[str]) -> list[PipelineResult]:
    """The results that the library returns. Each also has the run's own scripts, and its error if it had one."""
    status: Status = "cancelled" if isinstance(run.error, Cancelled) else "failed"
    tables = run.tables or [PipelineResult(False, name=name, status=status) for name in names]
    return [
        replace(
            table,
            steps=run.before + table.steps + run.after,
            success=table.success and not (run.error and run.scripts_failed),
            error=table.error or (run.error if run.scripts_failed or not table.success else None),
        )
        for table in tables
    ]
