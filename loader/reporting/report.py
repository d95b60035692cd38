"""The run's results as JSON."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from loader import __version__
from loader.results import PipelineResult, RunResult
from loader.sources.fastlane import lane

FORMAT = 1  # keys may be added without a new number


def _table(table: PipelineResult) -> dict[str, Any]:
    rest = asdict(replace(table, error=None))
    first = {"name": table.name, "status": table.status, "rows": rest.pop("total_rows")}
    return {**first, **rest, "error": table.error and str(table.error)}


def write_report(path: Path, run: RunResult) -> None:
    report = {
        "format": FORMAT,
        "version": __version__,
        "lane": lane(),
        "success": run.success,
        **asdict(replace(run, tables=[], error=None)),
        "bottleneck": run.bottleneck,
        "error": run.error and str(run.error),
    }
    del report["tables"]  # so that the long list comes last
    report["tables"] = list(map(_table, run.tables))
    path.write_text(json.dumps(report, indent=2, default=str) + "\n", encoding="utf-8")
