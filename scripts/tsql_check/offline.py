"""The statements that a recording misses: those that Babelfish never receives, and those sent only after a fault."""

import pickle
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest.mock import DEFAULT, MagicMock, patch

from loader.catalog import Catalog, ForeignKey, Index, SqlType, TableName, ddl
from loader.catalog.tsql import parse_script
from loader.contracts import Stage
from loader.destinations.sql.backends import Backend, Waiting
from loader.destinations.sql.orphans import OrphanCheck
from loader.destinations.sqlserver import catalog, clr, database, features, writer
from loader.destinations.sqlserver.babelfish import Variant
from loader.destinations.sqlserver.backends import SqlServerBackends
from loader.destinations.sqlserver.building import SqlServerBuildDialect
from loader.destinations.sqlserver.connection import SqlServerConnection
from loader.destinations.sqlserver.sequences import SqlServerSequence
from loader.destinations.sqlserver.server import engine
from loader.destinations.sqlserver.server import statements as server_sql
from loader.destinations.sqlserver.server.access import Access
from loader.rebuild.install import statements as install
from tests.destinations.sqlserver import statement_examples
from tests.destinations.sqlserver import test_server_statements as examples

TYPES = (
    "bit; tinyint; smallint; int; bigint; decimal(38,10); money; smallmoney; float; real; date; time(3); datetime; "
    "smalldatetime; datetime2(7); datetimeoffset(7); char(3); varchar(9); varchar(max); text; nchar(3); nvarchar(9); "
    "nvarchar(max); ntext; binary(2); varbinary(9); varbinary(max); image; uniqueidentifier; xml"
)
ALL_TYPES = ", ".join(f"c{n} {kind}" for n, kind in enumerate(TYPES.split(";")))
# Every name needs quoting.
TABLE, PARENT = TableName("a schema", "it's a ]table?"), TableName("dbo", "select")
SCHEMA = """
CREATE TABLE [a]]b] (
    Id int IDENTITY(5,-1) CONSTRAINT [a key] PRIMARY KEY NONCLUSTERED, Twice AS (Id * 2) PERSISTED, Version rowversion,
    Place geography, Name varchar(9) COLLATE Latin1_General_BIN2 DEFAULT 'x' CONSTRAINT [a check] CHECK (Name <> ''),
    Since datetime2 GENERATED ALWAYS AS ROW START, Until datetime2 GENERATED ALWAYS AS ROW END,
    PERIOD FOR SYSTEM_TIME (Since, Until)
);
CREATE UNIQUE INDEX Filtered ON [a]]b] (Name DESC) INCLUDE (Since) WHERE Name IS NOT NULL;
CREATE CLUSTERED COLUMNSTORE INDEX Columns ON [a]]b];
"""
KEYS = [
    ForeignKey(
        name="a ]key", columns=("a", "b c"), parent=PARENT, parent_columns=("x", "y"), on_delete=action,
        on_update=action, trusted=trusted, enabled=enabled, not_for_replication=not trusted,
    )
    for action in ("NO ACTION", "CASCADE", "SET NULL", "SET DEFAULT")
    for trusted, enabled in ((True, True), (False, True), (False, False))
]  # fmt: skip


class Transcript(SqlServerConnection):
    """Writes statements down and sends none. A query gets the rows of the first answer whose words it holds."""

    def __init__(self, answers: dict[str, list[tuple[Any, ...]]]) -> None:
        self._answers = answers
        self.sent: list[str] = []

    def _run(self, sql: str, parameters: tuple[Any, ...]) -> tuple[int, list[tuple[Any, ...]]]:
        self.sent.append(sql)
        return 0, next((rows for words, rows in self._answers.items() if words in sql), [])


def definitions() -> Iterator[str]:
    for table in parse_script(SCHEMA):
        yield ddl.create_table(table)
        yield from ddl.create_indexes(table)
    for key in KEYS:
        yield from ddl.add_foreign_key(TABLE, key)


def backends() -> list[str]:
    db = Transcript({"COUNT_BIG": [(2,)], "login_time": [(51, "")]})
    backend: Backend = SqlServerBackends(db).own()
    SqlServerBackends(db).activity(backend)
    SqlServerBackends(db).end(backend)
    return db.sent


def sequences() -> list[str]:
    db = Transcript({"minimum_value": [(TABLE.schema, TABLE.name, -1, -9, 9, 1)], "current_value": [(1, 1)]})
    [table] = parse_script("CREATE TABLE t (Id int DEFAULT (NEXT VALUE FOR s))")
    sequence = SqlServerSequence.behind(db, table.name, table.columns[0])
    assert sequence
    sequence.upcoming()
    sequence.move_to(-5)
    sequence.move_to(-9)
    return db.sent


def untrusted_keys() -> list[str]:
    db = Transcript({"SELECT COUNT_BIG": [(1,)]})
    check = OrphanCheck(db, TABLE, KEYS[1], [SqlType("int"), SqlType("int")])
    check.refuse_new_orphans("")
    check.excuse_old_rows(TableName("dbo", "old orphans"))
    check.refuse_new_orphans("")
    return db.sent


def leaving_a_database() -> list[str]:
    db = Transcript({"DB_NAME": [("master",)]})
    db.use(TABLE.name)
    return db.sent


def publishing() -> list[str]:
    return [*statement_examples.statements_for_2016(), *statement_examples.statements_for_2017()]


def special_tables() -> list[str]:
    """The server may be any version, so the columns that came after 2016 are both there and missing."""
    sent = []
    for length in (1, None):
        db = Transcript({"COL_LENGTH": [(length,) * 5], "SELECT HAS_PERMS": [(1,)], "SUM(": [(1,)], "COUNT": [(1,)]})
        features.read_features(db, catalog.with_history_tables(db, {1: TABLE}) if length else {})
        features.hides_rows(db, TABLE)
        sent += db.sent
    return sent


def pausing_indexes() -> list[str]:
    db = Transcript({})
    with patch.object(catalog, "indexes", return_value={1: [Index("i", ("a",))]}):
        catalog.pausable_indexes(db, {1: TABLE}, enabled=True)
    return db.sent


def creating_a_database() -> list[str]:
    db = Transcript({"EngineEdition": [(3, "Microsoft SQL Server")]})
    database._create(db, TABLE.name)
    return db.sent


def rebuilding() -> list[str]:
    """Each kind of server that is not Babelfish goes through every step of a rebuild."""
    answers: dict[str, list[tuple[Any, ...]]] = {
        "collation_name": [("Latin1_General_CI_AS", 130, 1, 1, 1)],
        "service_objective": [("Standard", "S2", None, 2**30)],
        "SUSER_SNAME": [("a login",)],
        "SELECT session_id": [(51,)],
        "SELECT 1 FROM": [(1,)],
    }
    db = Transcript(answers)
    db.address, db.raw = MagicMock(), MagicMock()
    with patch.object(engine, "SqlServerConnection", return_value=db), patch.object(db, "another", return_value=db):
        for kind in (engine.Engine, engine.ManagedInstance, engine.AzureDatabase):
            server = kind(db, 1)
            options = server.options(TABLE.name)
            assert options
            db.sent += [server_sql.create(TABLE.name, options), *server_sql.set_options(TABLE.name, options)]
            server.row_counts(db)
            server.login_of(b"1")
            server.read_access(db)
            server.end_sessions(TABLE.name)
            server.rename([(TABLE.name, PARENT.name)])
            server.reopen(TABLE.name, lambda: [TABLE.name])
            server.drop(TABLE.name)
    tiers = [tier for tier in examples.TIERS if not tier.pool]  # This parser does not know Azure's elastic pools.
    db.sent += [server_sql.create("a", replace(examples.OPTIONS, tier=tier)) for tier in tiers]
    db.sent += [server_sql.set_owner(TABLE.name, "a login"), server_sql.MARK, server_sql.IS_MARKED]
    db.sent += [server_sql.take_lock("it's", 1), server_sql.lock_mode("it's"), server_sql.LOAD_IS_RUNNING]
    for new in (examples.NEW, examples.WITHOUT_LOGIN, Access([replace(examples.APP, sid=b"9")])):
        db.sent += examples.planned(examples.OLD, new)[0]
    # Azure documents COLLATE before the tier. This parser reads each of the two, but not in that order.
    return [re.sub(r" COLLATE \w+ \(", " (", sql) for sql in db.sent]


def installing() -> list[str]:
    return [
        *install.CREATE_INSTALLER, install.CONFINE, install.IS_OPEN_TO_OTHERS, install.DROP_INSTALLER,
        install.OWNED_BY_INSTALLER, install.PRIMARY_FILE, install.user_without_login(TABLE.name),
        install.give_to_dbo("ROLE", TABLE.name), install.give_to_dbo("FULLTEXT CATALOG", TABLE.name),
        *install.add_filegroup("Data", "", 1, r"C:\data\a.mdf"),
        *install.add_filegroup("Fast", "MEMORY_OPTIMIZED_DATA", 2, "/data/a.mdf"),
        *install.add_filegroup("Documents", "FILESTREAM", 3, "/data/a.mdf"),
    ]  # fmt: skip


def building() -> list[str]:
    before = Transcript({
        "COL_LENGTH('sys.indexes'": [(1,)], "COL_LENGTH": [(1,) * 5], "SELECT OBJECT_ID(?)": [(None,)],
        "i.fill_factor": [("k", True, 80, True, "a b", True)], "p.data_compression": [("i", 2)],
    })  # fmt: skip
    dialect = SqlServerBuildDialect(before, Variant())
    dialect.begin()
    dialect.ordinary_tables()
    steps = dialect.drop_indexes_and_triggers(TABLE)
    after = Transcript({
        "table_name, kind, owner, name FROM [dbo]": [("s", "t", "INDEX", "o", "it's")],
        "SELECT OBJECT_ID(?)": [(1,)], "is_not_trusted": [(1, "c")],
    })  # fmt: skip
    dialect = SqlServerBuildDialect(after, Variant())
    dialect._names = {1: TABLE}
    dialect.finish(Catalog())
    return [*before.sent, *after.sent, *(sql for step in steps for sql in step.statements)]


def inserting_without_bulk_copy() -> list[str]:
    [table] = parse_script(f"CREATE TABLE t ({ALL_TYPES})")
    db = Transcript({})
    db.raw, db.waiting = MagicMock(), Waiting()
    with patch.multiple(writer, SqlServerConnection=MagicMock(return_value=db), BulkCopy=DEFAULT, Watchdog=DEFAULT):
        rows = writer.SqlServerWriter(MagicMock(), MagicMock(timeout=1), 1)
    rows.write(Stage(TABLE, table, table.columns, "executemany", table.columns), pickle.dumps([]), 0)
    return [db.raw.cursor().executemany.call_args.args[0]]


def converting_clr_types() -> Iterator[str]:
    [table] = parse_script("CREATE TABLE t ([it's a ]]node] hierarchyid, Place geography, Shape geometry)")
    yield from clr.convert_stage(Stage(TABLE, table, table.columns))
    db = Transcript({})
    for kind in (column.type for column in table.columns):
        yield clr.select_bytes(kind, 2)
        yield f"SELECT 1 FROM t WHERE {db.same('a', 'b', kind)} AND {db.differs('a', 'b', kind)}"


def statements() -> dict[str, str]:
    """Each statement, with the function here that gathered it."""
    gatherers = (definitions, backends, sequences, untrusted_keys, leaving_a_database)
    gatherers += (publishing, special_tables, pausing_indexes, creating_a_database, inserting_without_bulk_copy)
    gatherers += (rebuilding, installing, building, converting_clr_types)
    return {sql: f"offline.{gather.__name__}" for gather in gatherers for sql in gather()}
