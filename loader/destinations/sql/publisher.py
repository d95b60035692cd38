"""The one place where a table is committed. `Publisher._commit` is the whole transaction, step by step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, final

from loader.catalog import Table, TableName
from loader.contracts import LastLoad, Outcome, Script, Staged
from loader.destinations.sql.blame import blaming
from loader.destinations.sql.deferred import Step
from loader.destinations.sql.dialect import RestartTransaction, Statement, Suspension
from loader.destinations.sql.guarding import CountGuards, refuse_warnings
from loader.destinations.sql.integrity import IntegrityChecks
from loader.destinations.sql.key_faults import KeyFaults
from loader.destinations.sql.keys import declared_keys
from loader.destinations.sql.ordering import load_order
from loader.destinations.sql.orphan_handler import OrphanHandler
from loader.destinations.sql.reconciliation import Reconciliation, check_stage_count
from loader.destinations.sql.sequences import Numbering
from loader.destinations.sql.transfer import Transfer
from loader.errors import ConnectionLost, DataError, LoaderError, TargetError, reword, short_of
from loader.results import StepResult

if TYPE_CHECKING:
    from loader.destinations.sql.session import SqlSession


@final
class Publisher:
    """Publishes one group of staged tables: all of them take their new rows, or none does."""

    def __init__(self, session: "SqlSession", group: Sequence[Staged]) -> None:
        self._session, self._group = session, group
        self._db, self._dialect, self._tables = session.db, session.dialect, session.tables
        # In a build, a table may have its rows already. The steps are those that its stripped tables still need.
        self._to_move = [staged for staged in group if not staged.stage.is_table]
        self._steps: list[Step] = []
        self._outcomes: defaultdict[TableName, Outcome] = defaultdict(Outcome)
        self._checks = IntegrityChecks(self._dialect, self._tables, group, self._outcomes)

    def publish(self, check_only: bool) -> dict[TableName, Outcome]:
        self._dialect.prepare_publish(self._to_move)
        try:
            if builder := self._session.builder:
                self._steps = builder.queue.take([staged.table.name for staged in self._group])
            for staged in self._group:
                if not (check_only and staged.refused):  # A check may stage the keys of refused rows too.
                    with blaming(staged.table.name):
                        check_stage_count(self._db, staged)
            if check_only:
                KeyFaults(self._dialect, self._tables, self._group, self._outcomes).find(self._session.run.scratch)
            else:
                self._dialect.prepare_transaction(self._to_move)
                while not self._commit():
                    self._outcomes.clear()
                    self._dialect.prepare_restart()
        except LoaderError as error:
            if error.shortage:
                short_of(error, "embedded", sum(map(self._dialect.index_memory, self._group)))
            if error.table is None:
                raise
            explained = self._explained(error, TableName(*error.table))
            raise explained from explained.__cause__
        finally:
            self._dialect.finish_publish()
        return dict(self._outcomes)

    def _commit(self) -> bool:
        """Any error rolls everything back. Returns False if the dialect asked for the transaction to start again."""
        session = self._session
        with suppress(RestartTransaction), self._db.transaction():
            if not session.holds_lock():
                raise ConnectionLost("the run has lost its lock on the target")
            created = self._create_missing_tables()
            guards = CountGuards(session, self._group, {table.name for table in created})
            for staged in self._group:
                self._run_scripts(staged, staged.options.before, self._outcomes[staged.table.name].before)
            session.scripts.restore_options()
            with self._constraints_suspended(created) as numberings:
                row_counts = self._transfer_rows(numberings)
            for staged in self._group:
                self._run_scripts(staged, staged.options.after, self._outcomes[staged.table.name].after)
            session.scripts.restore_options()
            if any(staged.options.after or staged.options.fire_triggers for staged in self._group):
                row_counts = {name: session.count(name) for name in row_counts}
            guards.check(row_counts, self._outcomes)
            refuse_warnings(self._group, self._outcomes)
            self._record_state(row_counts)
            session.announce(dict(self._outcomes))  # This comes first, as the answer to the COMMIT may be lost.
            return True
        return False

    def _create_missing_tables(self) -> list[Table]:
        """Creates the group's missing tables, and any missing parents that their keys need, with no rows."""
        tables, created = self._tables.tables, list[Table]()
        members = set(needed := [staged.table.name for staged in self._group])
        asked = set(members)
        while known := [tables[name] for name in needed if name in tables]:
            existing = self._dialect.existing([table.name for table in known])
            created += (missing := [table for table in known if table.name not in existing])
            parents = dict.fromkeys(key.parent for table in missing for key in table.foreign_keys)
            asked.update(needed := [name for name in parents if name not in asked])
        for table in created:
            with blaming(table.name):
                self._session.create_schema(table.name.schema)
                self._dialect.create_table(table, self._tables)
            if table.name not in members:  # The group's own tables are recorded before the commit.
                self._session.state.record(table, LastLoad("", "", "", 0))
        return created

    def _run_scripts(self, staged: Staged, scripts: Sequence[Script], steps: list[StepResult]) -> None:
        with blaming(staged.table.name):
            for script in scripts:
                steps.append(self._session.run_script(script, staged.table.name))

    @contextmanager
    def _constraints_suspended(self, created: Sequence[Table]) -> Iterator[list[Numbering]]:
        """Lets the group's rows change in any order. Afterwards every key is back in force and has been checked."""
        suspension = Suspension((), (), (), ())
        if self._to_move:
            suspension = self._dialect.suspension(self._to_move, declared_keys(created, self._tables), self._tables)
        dropped_keys = [(step.table, step.key) for step in self._steps if step.key]
        self._checks.refuse_stale_children([*suspension.foreign_keys, *dropped_keys])
        self._execute_each(suspension.suspend)
        numberings: list[Numbering] = []
        for staged in self._group:
            with blaming(staged.table.name):
                numberings += self._dialect.numberings(staged)
        with self._checks.no_new_orphans(suspension.suspended_keys):
            yield numberings
        self._checks.check_unenforced_keys(suspension.suspended_keys)
        for numbering in numberings:
            with blaming(numbering.table):
                numbering.finish()
        self._execute_each(suspension.restore)
        self._execute_each([(step.table, sql) for step in self._steps for sql in step.statements])

    def _execute_each(self, statements: Sequence[Statement]) -> None:
        for table, sql in statements:
            with blaming(table):
                self._db.execute(sql)

    def _transfer_rows(self, numberings: Sequence[Numbering]) -> dict[TableName, int]:
        """Moves each stage's rows into its table and reconciles the counts. Returns how many rows each table holds."""
        db, dialect, scratch = self._db, self._dialect, self._session.run.scratch
        # Where every stage takes its table's place, nothing reads the old rows in the meantime.
        for staged in () if all(map(dialect.can_adopt, self._group)) else self._to_move:
            if staged.options.mode == "replace":
                with blaming(staged.table.name):
                    dialect.empty(staged.table)
        triggered = any(s.options.fire_triggers and db.has_triggers(s.table.name) for s in self._group)
        pending = {staged.table.name: staged for staged in load_order(self._group)}
        row_counts: dict[TableName, int] = {}
        deferred: dict[TableName, Transfer] = {}
        orphans = OrphanHandler(dialect, self._tables, self._group, self._outcomes, scratch)
        sharing = _by_table(numberings)
        for name, staged in list(pending.items()):
            with blaming(name):
                orphans.apply(name, pending)
                if staged.options.mode == "merge" or staged.options.references:
                    dialect.prepare_joins(staged)
                reconciliation = Reconciliation(dialect, staged, self._outcomes[name], triggered)
                if not (staged.stage.is_table or dialect.adopt_stage(staged)):
                    deferred[name] = Transfer(dialect, self._tables, reconciliation, pending, sharing[name], scratch)
                    deferred[name].run()
                row_counts[name] = reconciliation.check_table()
            del pending[name]
            # References are resolved as early as possible, since a later table may find its parents by one of them.
            for ready in [other for other, transfer in deferred.items() if not transfer.waits_for(pending)]:
                with blaming(ready):
                    deferred.pop(ready).resolve_deferred_references()
        orphans.finish()
        return row_counts

    def _record_state(self, row_counts: dict[TableName, int]) -> None:
        session = self._session
        for staged in self._group:
            name = staged.table.name
            load = LastLoad(session.run.id, staged.fingerprint, staged.settings, row_counts[name])
            session.state.record(staged.table, load, with_definition=name not in self._dialect.externally_created)

    def _explained(self, error: LoaderError, table: TableName) -> LoaderError:
        """The error as the user sees it, with the source's name and the scripts that had run."""
        if type(error) is TargetError:
            # Servers seldom say which rows broke a key, so after the rollback we look for them in the stages.
            try:
                with suppress(TargetError, KeyError):  # If the search fails, the server's own message stands.
                    self._session.scripts.restore_options()
                    self._checks.check_stages(self._tables.tables[table], outside=True)
            except DataError as cause:
                error = cause
        origin = next((staged.origin for staged in self._group if staged.table.name == table), None)
        explained = reword(error, f"{origin}: {error}" if origin else str(error))
        explained.table = table.key
        explained.outcomes = {name: Outcome(before=o.before, after=o.after) for name, o in self._outcomes.items()}
        return explained


def _by_table(numberings: Sequence[Numbering]) -> defaultdict[TableName, list[Numbering]]:
    """For each table, its own numberings and those that share a sequence with them."""
    by_sequence: defaultdict[str, list[Numbering]] = defaultdict(list)
    for numbering in numberings:
        by_sequence[numbering.sequence.name].append(numbering)
    found: defaultdict[TableName, list[Numbering]] = defaultdict(list)
    for users in by_sequence.values():
        for table in {user.table for user in users}:
            found[table] += users
    return found
