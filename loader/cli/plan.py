"""The `plan` command."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import click

from loader.cli.options import common, registry_from
from loader.execution.inputs import input_of, targets_of
from loader.planning import planner
from loader.planning.overview import Overview, overview
from loader.planning.purposes import Load
from loader.reporting.text import safe
from loader.runtime import fork_server
from loader.runtime.memory import sizing
from loader.runtime.memory.budget import Budget
from loader.support.units import show_size


def _memory(budget: Budget, limit: int) -> dict[str, int]:
    return {
        "limit": limit,
        "readers": budget.readers,
        "parsers": budget.parsers,
        "writers": sum(budget.writers),
        "chunk_bytes": budget.limits.chunk_bytes,
        "record_bytes": budget.limits.record_bytes,
        "queue_bytes": budget.allowance.queue_bytes,
        "batch_bytes": budget.allowance.batch_bytes,
        "duckdb_bytes": budget.allowance.engine_bytes,
    }


def _as_text(plan: Overview, memory: dict[str, int]) -> list[str]:
    def some(names: Sequence[str]) -> str:
        return ", ".join(names) or "none"

    sizes = {name: show_size(value) for name, value in memory.items()}
    return [
        f"Basetype tables: {some(plan.basetype)}",
        f"Regular tables: {some(plan.regular)}",
        f"Staging order, largest first: {some(plan.staging_order)}",
        "Publish groups, parents first:",
        *(f"  {number}. {some(group)}" for number, group in enumerate(plan.publish_groups, 1)),
        f"Cycles: {'; '.join(map(some, plan.cycles)) or 'none'}",
        f"Self-references: {some(plan.self_references)}",
        f"Memory limit: {sizes['limit']}",
        "  Processes: {readers} reading, {parsers} parsing, {writers} writing".format(**memory),
        "  Chunks {chunk_bytes}, records up to {record_bytes}, queues {queue_bytes}, batches {batch_bytes}, "
        "DuckDB where used {duckdb_bytes}".format(**sizes),
    ]


def _as_mermaid(plan: Overview) -> list[str]:
    ids = {name: f"t{number}" for number, name in enumerate(plan.parents)}
    lines = ["flowchart LR"]
    for name, node in ids.items():
        label = "".join(c if c.isalnum() or c in " _." else f"#{ord(c)};" for c in name)
        lines.append(f'    {node}["{label}"]' if plan.parents[name] else f'    {node}(["{label}"])')
    lines += [f"    {ids[parent]} --> {ids[name]}" for name, parents in plan.parents.items() for parent in parents]
    return lines + [f"    {ids[name]} --> {ids[name]}" for name in plan.self_references]


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--mermaid", is_flag=True, help="Print a Mermaid diagram.")
@common
def plan(as_json: bool, mermaid: bool, **options: Any) -> None:
    """Show the order of loading and the memory plan."""
    registry = registry_from(options)
    catalog, settings = registry.defined_catalog(options["patterns"]), registry.settings
    entries = [entry for entry in registry.entries(catalog, options["patterns"]) if entry.table.name in catalog.tables]
    pipelines = registry.pipelines(entries, options["patterns"])
    targets = targets_of([sink for pipeline in pipelines for sink in pipeline.sinks])
    targets[0] = replace(targets[0], catalog=catalog)
    plans = planner.plan(pipelines, targets, Load(), planner.Context(list(map(input_of, pipelines))))
    found, limit = overview(plans), sizing.memory_limit(settings)
    destinations = [target.destination for target in targets]
    bounds, needs = sizing.bounds_and_needs(settings, destinations)
    needs = sizing.with_plans(replace(needs, forks=fork_server.IS_SUPPORTED), plans, destinations)
    memory = _memory(sizing.budget_for(bounds, needs, settings, limit), limit)
    if as_json:
        click.echo(json.dumps({"format": 1, **asdict(found), "memory": memory}, indent=2))
    else:
        click.echo("\n".join(map(safe, _as_mermaid(found) if mermaid else _as_text(found, memory))))
