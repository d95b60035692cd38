"""The publishing paths that only SQL Server itself can run. On Babelfish most of these tests are skipped."""

import secrets
from contextlib import closing

import pytest

from loader.catalog import Catalog, TableName
from loader.contracts import POSITION_COLUMN, PublishOptions, RunContext, Stage, Staged
from loader.destinations.sqlserver import SqlServer, catalog, features
from loader.destinations.sqlserver.address import Address
from loader.errors import TargetError
from tests.support import Database, Project, drop_database

ROWS = [{"id": 1, "v": 10}, {"id": 2, "v": 20}]
STORED = [(1, 10), (2, 20)]


def test_the_catalog_queries_run(sqlserver):
    table = TableName("dbo", "T")
    with closing(sqlserver.connect()) as db:
        db.execute("CREATE TABLE T (id int PRIMARY KEY, v int)")
        db.execute("CREATE INDEX IX ON T (v)")
        names = catalog.table_names(db)
        assert features.read_features(db, names) == {table: features.Features()}
        assert not features.hides_rows(db, table)
        [index] = catalog.pausable_indexes(db, catalog.ids_of(db, [table]), enabled=True)
    assert (index.table, index.compression.strip("0"), index.has_note) == (table, "", False)


def types_of(db, table):
    with closing(db.connect()) as connection:
        return [str(column.type) for column in catalog.read_catalog(connection).find(table).columns]


def test_an_alias_type_is_read_as_the_type_that_it_stands_for(sqlserver):
    sqlserver.execute("CREATE TYPE Phone FROM nvarchar(25)", "CREATE TABLE T (a Phone, b int, c xml)")
    try:
        assert types_of(sqlserver, "T") == ["nvarchar(25)", "int", "xml"]
    finally:
        sqlserver.execute("DROP TABLE T", "DROP TYPE Phone")


@pytest.fixture(scope="module")
def master(sqlserver_database):
    with closing(sqlserver_database.connect()) as db:
        if "Babelfish" in db.query("SELECT @@VERSION")[0][0]:
            pytest.skip("needs SQL Server itself, and this is Babelfish")
        db.execute("USE master")
        yield db


@pytest.fixture
def real(request, tmp_path, master, sqlserver_database):
    """A project with a database of its own, as these tables cannot simply be dropped. It may be given a collation."""
    from loader.destinations.sqlserver.connection import SqlServerConnection

    name, collation = f"loader_test_{secrets.token_hex(4)}", getattr(request, "param", None)
    master.execute(f"CREATE DATABASE [{name}]" + (f" COLLATE {collation}" if collation else ""))
    target = f"{sqlserver_database.target};Database={name}"
    yield Project(tmp_path, Database("sqlserver", target, lambda: SqlServerConnection(Address.parse(target), 60)))
    drop_database(master, name)


def compression(db, index):
    rows = db.query(
        "SELECT p.data_compression_desc FROM sys.partitions AS p "
        "JOIN sys.indexes AS i ON i.object_id = p.object_id AND i.index_id = p.index_id "
        f"WHERE i.name = '{index}' ORDER BY p.partition_number"
    )
    return [kind for (kind,) in rows]


def test_a_reload_keeps_each_partitions_compression_and_leaves_a_disabled_index_off(real):
    real.db.execute(
        "CREATE PARTITION FUNCTION Thirds (int) AS RANGE LEFT FOR VALUES (1, 2)",
        "CREATE PARTITION SCHEME ByThirds AS PARTITION Thirds ALL TO ([PRIMARY])",
        "CREATE TABLE T (id int, v int)",
        "CREATE INDEX Whole ON T (v) WITH (DATA_COMPRESSION = PAGE)",
        "CREATE INDEX Parted ON T (id) "
        "WITH (DATA_COMPRESSION = ROW ON PARTITIONS (1), DATA_COMPRESSION = PAGE ON PARTITIONS (3)) ON ByThirds (id)",
        "CREATE INDEX Unused ON T (v, id)",
        "ALTER INDEX Unused ON T DISABLE",
    )
    real.file("T", ROWS)
    real.load()
    assert real.db.rows("T") == STORED
    assert compression(real.db, "Whole") == ["PAGE"]
    assert compression(real.db, "Parted") == ["ROW", "NONE", "PAGE"]
    assert real.db.query("SELECT name FROM sys.indexes WHERE is_disabled = 1") == [("Unused",)]


def test_an_index_that_one_run_disables_and_another_rebuilds_keeps_its_compression(real):
    real.db.execute("CREATE TABLE T (id int, v int)", "CREATE INDEX IX ON T (v) WITH (DATA_COMPRESSION = ROW)")
    real.file("T", ROWS)
    for script, disabled in [
        ("before = { type = 'disable_indexes' }", True),
        ("after = { type = 'rebuild_indexes' }", False),
    ]:
        (real.folder / "config.toml").write_text(f"tables.T.{script}")
        real.load("--mode", "append")
        assert real.db.query("SELECT is_disabled FROM sys.indexes WHERE name = 'IX'") == [(disabled,)]
    assert compression(real.db, "IX") == ["ROW"]
    assert real.db.query("SELECT name FROM sys.extended_properties WHERE class = 7") == []


def test_keys_come_back_with_their_state_and_their_descriptions(real):
    describe = "EXEC sp_addextendedproperty N'{}', {}, 'SCHEMA', 'dbo', 'TABLE', 'C', 'CONSTRAINT', 'Sound'"
    real.db.execute(
        "CREATE TABLE P (id int PRIMARY KEY, v int)",
        "CREATE TABLE C (a int, b int, c int)",
        "INSERT INTO C VALUES (NULL, 98, 99)",
        "ALTER TABLE C ADD CONSTRAINT Sound FOREIGN KEY (a) REFERENCES P (id)",
        "ALTER TABLE C WITH NOCHECK ADD CONSTRAINT Untrusted FOREIGN KEY (b) REFERENCES P (id)",
        "ALTER TABLE C WITH NOCHECK ADD CONSTRAINT Unused FOREIGN KEY (c) REFERENCES P (id)",
        "ALTER TABLE C NOCHECK CONSTRAINT Unused",
        describe.format("MS_Description", "N'It''s 東'"),
        describe.format("Version", "3"),
    )
    real.file("P", ROWS)
    real.load()
    assert set(real.db.query("SELECT name, is_not_trusted, is_disabled FROM sys.foreign_keys")) == {
        ("Sound", False, False),
        ("Untrusted", True, False),
        ("Unused", True, True),
    }
    assert real.db.query(
        "SELECT name, CAST(value AS nvarchar(20)), CAST(SQL_VARIANT_PROPERTY(value, 'BaseType') AS nvarchar(20)) "
        "FROM sys.extended_properties WHERE class = 1 AND major_id = OBJECT_ID('Sound') ORDER BY name"
    ) == [("MS_Description", "It's 東", "nvarchar"), ("Version", "3", "int")]


def test_a_row_that_ignore_dup_key_swallows_fails_the_load(real):
    real.db.execute(
        "CREATE TABLE T (id int, v int)",
        "CREATE UNIQUE INDEX UX ON T (id) WITH (IGNORE_DUP_KEY = ON)",
        "INSERT INTO T VALUES (9, 9)",
    )
    real.file("T", [*ROWS, ROWS[0]])
    assert "duplicate unique index UX" in real.run("--all", code=1).stderr
    assert real.db.rows("T") == [(9, 9)]


def test_reloading_a_temporal_table_adds_nothing_to_its_history(real):
    real.db.execute(
        "CREATE TABLE T (id int PRIMARY KEY, v int, "
        "Since datetime2 GENERATED ALWAYS AS ROW START, Until datetime2 GENERATED ALWAYS AS ROW END, "
        "PERIOD FOR SYSTEM_TIME (Since, Until)) WITH (SYSTEM_VERSIONING = ON (HISTORY_TABLE = dbo.History))",
        "INSERT INTO T (id, v) VALUES (8, 8), (9, 9)",
        "DELETE FROM T WHERE id = 8",
    )
    real.file("T", ROWS)
    real.load()
    assert real.db.query("SELECT id, v FROM T ORDER BY id") == STORED
    assert real.db.query("SELECT id FROM History") == [(8,)]
    assert real.db.query("SELECT OBJECT_NAME(history_table_id) FROM sys.tables WHERE name = 'T'") == [("History",)]


def test_a_table_under_an_indexed_view_is_emptied_by_delete(real):
    real.db.execute(
        "CREATE TABLE T (id int PRIMARY KEY, v int)",
        "INSERT INTO T VALUES (9, 9)",
        "CREATE VIEW Seen WITH SCHEMABINDING AS SELECT id, v FROM dbo.T",
        "CREATE UNIQUE CLUSTERED INDEX UX ON Seen (id)",
    )
    with closing(real.db.connect()) as db:
        assert features.read_features(db, catalog.table_names(db))[TableName("dbo", "T")].has_indexed_view
    real.file("T", ROWS)
    real.load()
    assert real.db.query("SELECT id, v FROM Seen WITH (NOEXPAND) ORDER BY id") == STORED


def test_rows_that_row_security_would_hide_from_delete_refuse_the_load(real):
    # A table cannot have both a policy and an indexed view. A ledger table needs DELETE too, and can have a policy.
    if real.db.query("SELECT COL_LENGTH('sys.tables', 'ledger_type')") == [(None,)]:
        pytest.skip("ledger tables need SQL Server 2022")
    real.db.execute(
        "CREATE TABLE T (id int, v int) WITH (SYSTEM_VERSIONING = ON, LEDGER = ON)",
        "INSERT INTO T (id, v) VALUES (9, 9)",
        "CREATE FUNCTION dbo.Visible (@id int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS ok WHERE @id < 5",
        "CREATE SECURITY POLICY dbo.Hiding ADD FILTER PREDICATE dbo.Visible(id) ON dbo.T WITH (STATE = ON)",
    )
    real.file("T", ROWS)
    assert "row-level security" in real.run("--all", code=2).stderr
    real.db.execute("ALTER SECURITY POLICY dbo.Hiding WITH (STATE = OFF)")
    assert real.db.query("SELECT id, v FROM T") == [(9, 9)]
    real.load()
    assert real.db.query("SELECT id, v FROM T ORDER BY id") == STORED


def test_a_memory_optimized_table_is_refused_and_the_others_load(real):
    [(supported, folder, name)] = real.db.query(
        "SELECT CAST(SERVERPROPERTY('IsXTPSupported') AS int), "
        "CAST(SERVERPROPERTY('InstanceDefaultDataPath') AS nvarchar(260)), DB_NAME()"
    )
    if not supported:
        pytest.skip("this edition has no memory-optimized tables")
    real.db.execute(
        "ALTER DATABASE CURRENT SET AUTO_CLOSE OFF",
        "ALTER DATABASE CURRENT ADD FILEGROUP InMemory CONTAINS MEMORY_OPTIMIZED_DATA",
        f"ALTER DATABASE CURRENT ADD FILE (NAME = InMemory, FILENAME = N'{folder}{name}_xtp') TO FILEGROUP InMemory",
        "CREATE TABLE M (id int PRIMARY KEY NONCLUSTERED, v int) WITH (MEMORY_OPTIMIZED = ON)",
        "CREATE TABLE T (id int, v int)",
    )
    real.file("T", ROWS)
    real.load()
    assert real.db.rows("T") == STORED
    real.file("M", ROWS)
    assert "M cannot be loaded: it is memory-optimized" in real.run("--table", "M", code=2).stderr


@pytest.mark.parametrize("real", ["Latin1_General_100_CS_AS"], indirect=True)
def test_a_case_sensitive_database_loads_and_merges(real):
    real.db.execute(
        "CREATE TABLE Parent (Id int IDENTITY PRIMARY KEY, Code varchar(5) UNIQUE)",
        "CREATE TABLE Child (Id int PRIMARY KEY, ParentId int REFERENCES Parent (Id))",
        "CREATE INDEX IX ON Child (ParentId)",
        "CREATE TABLE Twin (a int)",
        "CREATE TABLE TWIN (a int)",
    )
    real.file("Parent", [{"id": 1, "code": "a"}, {"id": 2, "code": "A"}])
    real.file("Child", [{"id": 1, "parentid": 2}])
    for mode in ("replace", "merge"):
        real.load("--mode", mode)
        assert (real.db.rows("Parent"), real.db.rows("Child")) == ([(1, "a"), (2, "A")], [(1, 2)])
    real.file("Twin", [{"a": 1}])
    assert "only in letter case" in real.run("--table", "Twin", code=2).stderr


def test_vector_is_not_taken_for_varbinary(real):
    if real.db.query("SELECT TYPE_ID('vector')") == [(None,)]:
        pytest.skip("vector needs SQL Server 2025")
    real.db.execute("CREATE TABLE T (a vector(3), b json, c varbinary(20), d sysname)")
    assert types_of(real.db, "T") == ["vector", "json", "varbinary(20)", "nvarchar(128)"]


def test_a_merge_updates_a_column_that_is_masked_from_its_user(real, tmp_path):
    real.db.execute(
        "CREATE TABLE T (id int PRIMARY KEY, v int MASKED WITH (FUNCTION = 'default()'))",
        "INSERT INTO T VALUES (1, 5)",
        "CREATE USER Unprivileged WITHOUT LOGIN",
        *(f"ALTER ROLE db_{role} ADD MEMBER Unprivileged" for role in ("ddladmin", "datareader", "datawriter")),
    )
    with closing(SqlServer(real.db.target).open(RunContext("run", tmp_path))) as session:
        table = session.catalog(Catalog()).find("T")
        stage = session.stage(Stage(TableName("dbo", "_loader_stage_t"), table, (*table.columns, POSITION_COLUMN)))
        session.db.execute("INSERT INTO _loader_stage_t VALUES (1, 10, 0); EXECUTE AS USER = 'Unprivileged'")
        session.publish([Staged(stage, 1, "", options=PublishOptions(mode="merge", natural_key=("id",)))])
    assert real.db.rows("T") == [(1, 10)]


def hide_the_second_row(db):
    db.execute(
        "CREATE TABLE T (id int, v int)",
        "CREATE FUNCTION dbo.Visible (@id int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS ok WHERE @id < 2",
        "CREATE SECURITY POLICY dbo.Hiding ADD FILTER PREDICATE dbo.Visible(id) ON dbo.T WITH (STATE = ON)",
    )


def test_rows_that_row_security_hides_once_loaded_are_not_missed(real):
    hide_the_second_row(real.db)
    real.file("T", ROWS)
    real.load()
    real.load("--mode", "append")
    real.db.execute("ALTER SECURITY POLICY dbo.Hiding WITH (STATE = OFF)")
    assert real.db.query("SELECT id, v FROM T ORDER BY id") == sorted(STORED * 2)


def test_delete_is_refused_under_a_policy_that_the_catalog_did_not_show(real, tmp_path):
    hide_the_second_row(real.db)
    real.db.execute("INSERT INTO T VALUES (1, 10), (2, 20)")
    with closing(SqlServer(real.db.target).open(RunContext("run", tmp_path))) as session:
        table = session.catalog(Catalog()).find("T")
        session.dialect._untruncatable.add(table.name)
        with pytest.raises(TargetError, match="row-level security"):
            session.dialect.empty(table)


def test_the_server_converts_hierarchyid_and_spatial_values(real):
    real.schema("CREATE TABLE T (Node hierarchyid PRIMARY KEY, Place geography, Shape geometry)", 'mode = "merge"')
    point = "E6100000010C000000000000F03F0000000000000040"
    real.file("T", [{"Node": "0x"}, {"Node": "58", "Place": "POINT (5 5)"}])
    real.load()
    real.file("T", [{"Node": "/", "Shape": "POINT (3 4)"}, {"Node": "/1/", "Place": point}])
    real.load()
    stored = real.db.query("SELECT Node.ToString(), Place.ToString(), Shape.ToString() FROM T ORDER BY Node")
    assert stored == [("/", None, "POINT (3 4)"), ("/1/", "POINT (2 1)", None)]
    real.run("verify", "--all")
