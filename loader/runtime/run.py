"""A whole run: open the targets, plan against their catalogs, load, and clean up."""

import logging
import secrets
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from loader.catalog import Catalog
from loader.contracts import Destination, RunContext
from loader.errors import ConfigError, LoaderError
from loader.results import RunResult
from loader.runtime import budget
from loader.runtime.coordinator import Coordinator
from loader.runtime.course import Course
from loader.runtime.crew import Crew
from loader.runtime.machine import cores
from loader.runtime.sessions import Sessions
from loader.runtime.work import Group
from loader.settings import RunSettings

log = logging.getLogger("loader")

Planner = Callable[[Sequence[Catalog], RunContext], list[Group]]
Watcher = Callable[[Sequence[Course]], None]


@dataclass(frozen=True)
class Target:
    destination: Destination
    scripts: Catalog


class Run:
    def __init__(
        self, targets: Sequence[Target], plan: Planner, settings: RunSettings, watch: Watcher | None = None
    ) -> None:
        self._targets, self._plan, self._settings, self._watch = targets, plan, settings, watch
        self._destinations = [target.destination for target in targets]
        self._courses: list[Course] = []

    def execute(self) -> RunResult:
        """Raises ConfigError, before any row has moved. Every other failure is in the result."""
        result, start = RunResult(), time.monotonic()
        with tempfile.TemporaryDirectory(prefix="devdb-loader-") as scratch:
            try:
                self._round(RunContext(secrets.token_hex(4), Path(scratch), self._settings.create_database))
            except LoaderError as error:
                if isinstance(error, ConfigError) and not self._courses:
                    raise
                result.error = error
        for course in self._courses:
            if course.phase != "done":
                course.error = course.error or result.error
        result.tables = [course.result() for course in self._courses]
        result.elapsed = time.monotonic() - start
        return result

    def _round(self, context: RunContext) -> None:
        embedded = [destination.embedded for destination in self._destinations]
        bounds = budget.most(cores(), self._settings.workers, self._settings.writers, embedded)
        with closing(Crew(bounds.readers, bounds.parsers, bounds.writers, embedded)) as crew:
            sessions = Sessions(crew, self._destinations, context, self._tick)
            crew.parser(0)  # these two load their libraries while the sessions connect
            crew.reader(0)
            catalogs = [sessions.call(number, "catalog", t.scripts) for number, t in enumerate(self._targets)]
            for warning in (warning for catalog in catalogs for warning in catalog.warnings):
                log.warning("%s", warning)
            groups = [[Course(load) for load in group] for group in self._plan(catalogs, context)]
            self._courses = [course for group in groups for course in group]
            fitted = budget.fit(bounds, [course.load.size for course in self._courses])
            Coordinator(crew, sessions, self._destinations, context, fitted, groups).run()
            for number in range(len(self._targets)):
                sessions.call(number, "close")

    def _tick(self) -> None:
        if self._watch:
            self._watch(self._courses)
