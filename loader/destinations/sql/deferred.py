"""Work that waits for a table's rows, such as building an index, and the connections that carry it out."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from loader.catalog import ForeignKey, TableName
from loader.contracts import RunContext
from loader.destinations.sql.blame import blaming
from loader.destinations.sql.connection import Connection
from loader.destinations.sql.watchdog import Watchdog
from loader.errors import ConnectionLost, ConnectionStalled, LoaderError, TargetError, explain


@dataclass(frozen=True, eq=False)
class Step:
    """Statements that run in order, on one connection."""

    table: TableName
    statements: Sequence[str]
    is_shared: bool = False  # Several shared steps can work on one table at once. Any other step locks its tables.
    key: ForeignKey | None = None  # the foreign key that it adds

    @property
    def tables(self) -> set[TableName]:
        return {self.table, self.key.parent} if self.key else {self.table}


def startable(waiting: Sequence[Step], running: Iterable[Step], unready: Collection[TableName]) -> Step | None:
    """The first waiting step that would wait for no lock, since such a wait could time out or end in a deadlock.

    A table's own steps keep their order. Foreign keys are listed after them, and may overtake one another.
    """
    in_use: set[TableName] = set()
    locked: set[TableName] = set()

    def claim(step: Step) -> None:
        (in_use if step.is_shared else locked).update(step.tables)

    for step in running:
        claim(step)
    for step in waiting:
        is_free = not any(table in unready or table in locked for table in step.tables)
        if is_free and (step.is_shared or step.tables.isdisjoint(in_use)):
            return step
        if not step.key:
            claim(step)
    return None


class StepQueue:
    """Runs each step once its tables have their rows. Every connection is a thread of the session's process."""

    def __init__(self, connect: Callable[[], Connection], run: RunContext, connections: int) -> None:
        self._connect, self._run, self._connections = connect, run, connections
        self._changed = threading.Condition()
        self._order: dict[Step, int] = {}
        self._steps: defaultdict[TableName, list[Step]] = defaultdict(list)
        self._held: set[Step] = set()  # These lack a table's rows, and so need not be looked at for now.
        self._waiting: list[Step] = []
        self._running: list[Step] = []
        self._unready: set[TableName] = set()  # These tables have yet to get their rows, or have failed.
        self._errors: dict[Step, LoaderError] = {}
        self._watchdogs: list[Watchdog] = []
        self._threads = 0
        self._is_closed = False

    def add(self, steps: Sequence[Step], unready: Iterable[TableName]) -> None:
        with self._changed:
            for step in steps:
                self._order[step] = len(self._order)
                for table in step.tables:
                    self._steps[table].append(step)
            self._held.update(steps)
            self._unready.update(unready)

    def release(self, table: TableName) -> None:
        """Lets the table's steps start."""
        with self._changed:
            self._unready.discard(table)
            ready = [s for s in self._steps[table] if s in self._held and s.tables.isdisjoint(self._unready)]
            self._held.difference_update(ready)
            self._waiting += ready
            while self._threads < self._connections:
                self._threads += 1
                threading.Thread(target=self._work, daemon=True).start()
            self._changed.notify_all()

    def take(self, tables: Collection[TableName]) -> list[Step]:
        """Returns the steps of these tables that could not run, or raises the error of the first that failed.

        It first waits for every step that can run, so that none holds a lock while the tables are published.
        """
        with self._changed:
            self._changed.wait_for(lambda: not (self._running or self._next()))
            own = sorted({step for table in tables for step in self._steps[table]}, key=self._order.__getitem__)
            if error := next((self._errors[step] for step in own if step in self._errors), None):
                raise error
            blocked = set(self._waiting).intersection(own)
            left = [step for step in own if step in self._held or step in blocked]
            self._held.difference_update(left)
            self._waiting = [step for step in self._waiting if step not in blocked]
            return left

    def check_connections(self) -> None:
        """Called every few seconds from another thread. Raises ConnectionStalled if a connection is lost."""
        if lost := next((e for e in list(self._errors.values()) if isinstance(e, ConnectionLost)), None):
            raise ConnectionStalled(str(lost))
        for watchdog in list(self._watchdogs):
            try:
                watchdog.check_if_waiting()
            except ConnectionStalled:
                raise
            except TargetError:  # Only the second connection failed, and the next look opens another.
                continue

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _next(self) -> Step | None:
        return None if self._is_closed else startable(self._waiting, self._running, self._unready)

    def _claim(self) -> Step | None:
        """Waits for a step that can start. Returns None once the queue is closed."""
        with self._changed:
            while not ((step := self._next()) or self._is_closed):
                self._changed.wait()
            if step:
                self._waiting.remove(step)
                self._running.append(step)
            return step

    def _work(self) -> None:
        db: Connection | None = None
        while step := self._claim():
            failure = None
            try:
                with blaming(step.table):
                    if db is None:
                        db = self._connect()
                        self._watchdogs.append(Watchdog(db, self._run))
                    for sql in step.statements:
                        db.execute(sql)
            except Exception as error:  # If the thread ended here, `take` would never return.
                failure = explain(error)
            with self._changed:
                self._running.remove(step)
                if failure:
                    self._errors[step] = failure
                    self._unready.add(step.table)
                self._changed.notify_all()
        if db:
            with suppress(TargetError):
                db.close()
