"""`load`."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from loader.cli.console import log_to
from loader.cli.options import common, registry_from
from loader.errors import ConfigError
from loader.reporting.progress import display
from loader.reporting.report import write_report
from loader.reporting.summary import failures, summary
from loader.results import RunResult
from loader.runtime.run import Watcher


def run_and_report(execute: Callable[[Watcher], RunResult], report: Path | None) -> int:
    if report and (report.is_dir() or not report.parent.is_dir()):
        raise ConfigError(f"The report cannot be written to {report}. Name a file in a folder that exists.")
    with closing(display()) as progress:
        log_to(progress.write)
        result = execute(progress)
        progress.close()
    if result.tables:
        click.echo(summary(result))
    for failure in failures(result):
        click.echo(f"error: {failure}", err=True)
    if report:
        write_report(report, result)
    return 0 if result.success else 1


@click.command()
@common
def load(**options: Any) -> int:
    """Load the chosen tables. This is the default."""
    if bool(options["everything"]) == bool(options["patterns"]):
        raise click.UsageError("Choose tables with either --all or --table NAME.")
    registry = registry_from(options)
    return run_and_report(lambda watch: registry.execute(options["patterns"], watch), options["report"])
