"""What `prepare` makes of a script, before any database is touched."""

import pytest

from loader.catalog.tsql import read_scripts
from loader.errors import ConfigError, TargetError
from loader.rebuild.install import other_objects, prepare, refuse_escapes
from loader.rebuild.install.ordering import run_in_passes
from loader.rebuild.install.syntax import Syntax


@pytest.fixture
def prepared(tmp_path):
    def prepared(text, *skip):
        (tmp_path / "schema.sql").write_bytes(text.encode())
        return prepare(tmp_path / "schema.sql", "Shop", skip)

    return prepared


def words(installation):
    return " GO ".join(" ".join(batch.sql.split()) for batch in installation.batches)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


SERVER_STATEMENTS = [
    "USE master",
    "use[other]",
    "USE $(Undefined)",
    "CREATE DATABASE x CONTAINMENT = NONE ON PRIMARY (NAME = x, SIZE = 8MB) LOG ON (NAME = y) WITH LEDGER = OFF",
    "DROP DATABASE IF EXISTS Shop, other",
    "DROP /* now */ DATABASE Shop",
    "ALTER DATABASE Shop SET SINGLE_USER WITH ROLLBACK IMMEDIATE",
    "ALTER DATABASE CURRENT SET RECOVERY SIMPLE, ANSI_NULLS ON WITH ROLLBACK AFTER 5 SECONDS",
    "ALTER DATABASE [Shop] SET QUERY_STORE = ON (OPERATION_MODE = READ_WRITE)",
    "ALTER DATABASE Shop MODIFY NAME = Old",
    "ALTER DATABASE Shop COLLATE Latin1_General_CI_AS",
    "ALTER DATABASE SCOPED CONFIGURATION FOR SECONDARY SET MAXDOP = PRIMARY",
    "ALTER AUTHORIZATION ON DATABASE::Shop TO sa",
    "CREATE LOGIN app WITH PASSWORD = 'secret', CHECK_POLICY = OFF",
    "ALTER LOGIN app DISABLE",
    "DROP LOGIN app",
    "ALTER SERVER ROLE sysadmin DROP MEMBER app",
    "GRANT VIEW SERVER STATE TO app WITH GRANT OPTION",
    "GRANT IMPERSONATE ON LOGIN::sa TO app",
    "GRANT CONNECT ON DATABASE::other TO app",
    "BULK INSERT dbo.T FROM 'C:\\t.csv' WITH (FIELDTERMINATOR = ';', TABLOCK)",
    "BACKUP DATABASE Shop TO DISK = 'x' WITH INIT",
    "RESTORE DATABASE Shop FROM DISK = 'x' WITH REPLACE, MOVE 'a' TO 'b'",
    "KILL 57",
    "SHUTDOWN WITH NOWAIT",
    "RECONFIGURE WITH OVERRIDE",
    "DBCC SHRINKDATABASE (Shop)",
    "DISABLE TRIGGER audit ON ALL SERVER",
    "EXEC sp_renamedb 'Shop', 'Old'",
    "EXEC @status = master.dbo.sp_detach_db @dbname = N'Shop'",
    "EXECUTE sp_rename 'Shop', 'Old', 'database'",
    "EXEC [Shop].[dbo].[sp_fulltext_database] @action = 'enable'",
    "EXEC msdb.dbo.sp_delete_database_backuphistory @database_name = N'Shop'",
]


@pytest.mark.parametrize("statement", SERVER_STATEMENTS)
def test_a_statement_on_the_server_is_replaced_alone_wherever_it_stands(prepared, statement):
    for form in (
        "{} CREATE TABLE T (a int)",
        "SELECT 1 {}; SELECT 2",
        "IF 1 = 1 {} ELSE SELECT 2",
        "BEGIN {} END",
        "{} SET NOCOUNT ON",
        "{} IF EXISTS (SELECT 1) DROP TABLE T",
        "{} ROLLBACK",
        "{} later: SELECT 1",
        "{} ENABLE TRIGGER x ON T",
    ):
        installation = prepared(form.format(statement))
        assert words(installation) == form.format("PRINT ''")
        [note] = installation.notes
        assert "schema.sql, line 1: " in note and "secret" not in note
    quoted = statement.replace("'", "''")
    assert words(prepared(f"EXEC('{quoted}')")) == "EXEC( N'PRINT ''''')"


@pytest.mark.parametrize(
    "script, expected",
    [
        ("sp_renamedb 'Shop', 'Old'", "PRINT ''"),
        ("CREATE TRIGGER t ON ALL SERVER FOR LOGON AS BEGIN SELECT 1 END", "PRINT ''"),
        ("-- first\rUSE other", "-- first PRINT ''"),
        ("EXEC('DROP DATA' + N'BASE Shop')", "EXEC( N'PRINT ''''')"),
        ("EXEC('DROP DATA\\\nBASE Shop')", "EXEC( N'PRINT ''''' )"),
        ('EXEC("USE other")', "EXEC( N'PRINT ''''')"),
        ("EXEC('EXEC(''USE other'')')", "EXEC( N'EXEC( N''PRINT '''''''''')')"),
        ("EXEC sys.sp_executesql @stmt = N'USE x; SELECT 1'", "EXEC sys.sp_executesql @stmt = N'PRINT ''''; SELECT 1'"),
        ("INSERT Shop.dbo.T SELECT * FROM [SHOP]..U", "INSERT dbo.T SELECT * FROM dbo.U"),
        ('SELECT * FROM "shop" . s.V', "SELECT * FROM s.V"),
        ("CREATE VIEW v AS SELECT Shop.dbo.T.a FROM Shop.dbo.T", "CREATE VIEW v AS SELECT dbo.T.a FROM dbo.T"),
        ("CREATE PROC p AS EXEC('DELETE Shop.dbo.T')", "CREATE PROC p AS EXEC( N'DELETE dbo.T')"),
        ("CREATE SYNONYM s FOR Shop.dbo.T DELETE s", "CREATE SYNONYM s FOR dbo.T DELETE s"),
        ("IF OBJECT_ID('Shop.dbo.T') IS NULL SELECT 1", "IF OBJECT_ID( N'[dbo].[T]') IS NULL SELECT 1"),
        ("DBCC CHECKIDENT ('Shop..T', RESEED, 1)", "DBCC CHECKIDENT ( N'dbo.[T]', RESEED, 1)"),
        ("GRANT CONNECT ON DATABASE::Shop TO app", "GRANT CONNECT TO app"),
        ("DELETE [$(DatabaseName)].dbo.T", "DELETE dbo.T"),
        ("CREATE SCHEMA sales", "CREATE SCHEMA sales AUTHORIZATION dbo"),
        ("CREATE DATABASE sakila\nGO\nUSE sakila; DELETE sakila.dbo.T", "PRINT '' GO PRINT ''; DELETE dbo.T"),
    ],
)
def test_what_is_rewritten(prepared, script, expected):
    assert words(prepared(script)) == expected


@pytest.mark.parametrize(
    "script",
    [
        "INSERT T VALUES ('USE other; DROP DATABASE Shop', 'Shop.dbo.T') -- USE other\n/* /* */ KILL 5 */",
        "CREATE TABLE [USE] ([DROP DATABASE] int, login int REFERENCES U (a) ON DELETE SET NULL ON UPDATE CASCADE)",
        "SELECT 1 OPTION (RECOMPILE, USE HINT ('DISABLE_PARAMETER_SNIFFING'))",
        "GRANT CREATE TABLE, BACKUP DATABASE, EXECUTE, ALTER ANY DATABASE DDL TRIGGER TO app WITH GRANT OPTION",
        "INSERT T SELECT * FROM other.dbo.U",
        "UPDATE t SET a = u.a FROM dbo.T t JOIN other.dbo.U u ON u.id = t.id WHERE dbo.V.a = 1",
        "WITH c AS (SELECT * FROM other.dbo.U) MERGE T USING c ON 1 = 1 WHEN MATCHED THEN UPDATE SET a = 1;",
        "IF EXISTS (SELECT 1 FROM master.sys.databases) DROP TABLE IF EXISTS T",
        "IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE tempdb..#t",
        "DROP INDEX sales.T.ix",
        "UPDATE T SET x.modify('delete /a') WHERE shop.x.exist('/a') = 1",
        "CREATE SCHEMA Shop AUTHORIZATION dbo GO SELECT Shop.Orders.Id FROM Shop.Orders",
        "CREATE PROC archive WITH EXECUTE AS OWNER AS DELETE other.dbo.T BACKUP DATABASE Shop TO DISK = 'x'"
        " GO GRANT EXECUTE ON archive TO app SELECT archive FROM T DROP PROC archive",
        "CREATE VIEW v AS SELECT * FROM other.dbo.T GO INSERT T SELECT * FROM v",
        "CREATE VIEW v AS SELECT dbo.T.a FROM dbo.T GO DELETE v",
        "CREATE TRIGGER t ON T AFTER INSERT, UPDATE, DELETE AS IF UPDATE(a) INSERT Log SELECT * FROM other..U",
        "SELECT * FROM OPENROWSET(BULK 'x', SINGLE_BLOB) AS x",
        "EXEC sp_rename 'dbo.T.a', 'b', 'COLUMN'",
    ],
)
def test_what_stays_in_the_database_or_only_reads_another_runs_as_written(prepared, script):
    installation = prepared(script.replace(" GO ", "\nGO\n"))
    assert words(installation) == " ".join(script.split())
    assert not installation.notes and not any(batch.unknowns for batch in installation.batches)


ESCAPES = [
    "DELETE other.dbo.T",
    "DELETE TOP (5) PERCENT FROM [other]..T",
    'INSERT INTO "other" . dbo . T VALUES (1)',
    "UPDATE Shop__previous.dbo.T SET a = 1",
    "DELETE server.Shop.dbo.T",
    "DELETE Shop.other.dbo.T",
    "DELETE .other.dbo.T",
    "MERGE other.dbo.T AS t USING U ON 1 = 1 WHEN MATCHED THEN DELETE;",
    "SELECT * INTO tempdb.dbo.T FROM U",
    "DELETE U OUTPUT deleted.a INTO other.dbo.T",
    "INSERT U SELECT a FROM (DELETE other.dbo.T OUTPUT deleted.a) d",
    "DELETE x FROM U JOIN other.dbo.T AS x ON 1 = 1",
    "UPDATE x SET a = CASE WHEN 1 = 1 THEN 1 ELSE 2 END FROM U, other..T x",
    "UPDATE T SET a = NULL FROM other.dbo.T",
    "CREATE SCHEMA sales DELETE x FROM U WITH (NOLOCK), sales.reports.T x",
    "DELETE x FROM (SELECT * FROM other.dbo.T) x",
    "WITH a AS (SELECT * FROM other.dbo.T), b (n) AS (SELECT * FROM a) DELETE FROM b",
    "TRUNCATE TABLE other.dbo.T",
    "DROP TABLE IF EXISTS U, other.dbo.T",
    "CREATE TABLE other.dbo.T (a int)",
    "CREATE VIEW other.dbo.V AS SELECT 1 a",
    "ALTER TABLE U SWITCH TO other.dbo.T",
    "CREATE INDEX i ON other.dbo.T (a)",
    "DROP INDEX i ON other.dbo.T",
    "DISABLE TRIGGER ALL ON other.dbo.T",
    "GRANT SELECT ON other.dbo.T TO app",
    "SELECT NEXT VALUE FOR other.dbo.S",
    "DBCC CHECKIDENT ('other db.dbo.T', RESEED, 1)",
    "EXEC other.dbo.p",
    "other.dbo.p 1",
    "{call other.dbo.p}",
    "EXEC other.sys.sp_executesql N'DELETE T'",
    "EXEC other..sp_rename 'T', 'U'",
    "EXEC ('DELETE T') AT linked",
    "EXECUTE AS LOGIN = 'sa'",
    "EXEC sp_MSforeachdb 'USE [?] DELETE T'",
    "SELECT * FROM OPENQUERY(linked, 'DELETE T')",
    "CREATE TRIGGER t ON U AFTER INSERT AS DELETE other.dbo.T",
    "CREATE SYNONYM s FOR other.dbo.T DELETE s",
    "CREATE SYNONYM s FOR other.dbo.p EXEC s",
    "USE other DELETE other.dbo.T",
]


@pytest.mark.parametrize("statement", ESCAPES)
def test_a_statement_that_would_change_another_database_is_refused(prepared, statement):
    quoted = statement.replace("'", "''")
    for script in (statement, f"EXEC('{quoted}')", f"EXEC sp_executesql N'{quoted}'"):
        with pytest.raises(ConfigError, match=r'schema.sql, line 3: this .* add "schema.sql:3" to skip_objects'):
            prepared(f"SELECT 1\nGO\n{script}")
        assert words(prepared(f"SELECT 1\nGO\n{script}", "schema.sql:3")) == "SELECT 1"
        with pytest.raises(ConfigError, match="after, line 1: this"):
            refuse_escapes(script, "Shop", "after")


@pytest.mark.parametrize(
    "definitions, statement",
    [
        (["CREATE VIEW v AS SELECT * FROM other.dbo.T", "CREATE VIEW w AS SELECT * FROM v"], "UPDATE dbo.w SET a = 1"),
        (["CREATE VIEW v AS SELECT * FROM other.dbo.T"], "DELETE x FROM v x"),
        (["CREATE FUNCTION f() RETURNS TABLE AS RETURN SELECT * FROM other..T"], "DELETE x FROM dbo.f() x"),
        (["CREATE VIEW v AS SELECT * FROM OPENQUERY(linked, 'EXEC p')"], "SELECT * FROM v"),
        (["CREATE PROC p AS EXEC q", "CREATE OR ALTER PROC q AS EXEC p DELETE other..T"], "EXEC dbo.p"),
        (["EXEC('CREATE PROC p AS DROP DATABASE other')"], "INSERT T EXEC p"),
        (["CREATE PROC #p AS EXEC('USE other DELETE T')"], "#p"),
        (["CREATE PROC p AS DELETE other..T"], "EXEC sp_rename 'p', 'q'"),
        (["CREATE PROC p AS DELETE other..T"], "CREATE TRIGGER t ON T AFTER INSERT AS EXEC p"),
    ],
)
def test_an_object_that_reaches_another_database_can_be_defined_but_not_used(prepared, definitions, statement):
    installation = prepared("\nGO\n".join(definitions))
    with pytest.raises(ConfigError, match=r"line 1: this .*, which .*schema.sql, line \d"):
        prepared("\nGO\n".join([statement, *definitions]))
    with pytest.raises(ConfigError, match="which"):
        refuse_escapes(statement, "Shop", "after", installation)


@pytest.mark.parametrize(
    "script",
    [
        "EXEC(@sql)",
        "EXEC('DROP DATABASE ' + @name)",
        "EXEC sp_executesql @sql",
        "EXEC sp_executesql @params = N'@a int', @stmt = N'USE other', @a = 1",
        "EXEC @procedure",
        "EXEC sp_MSforeachtable 'DELETE ?'",
        "EXEC xp_cmdshell 'dir'",
        "EXEC sp_rename 'Shop', 'Old', @kind",
        "DBCC CHECKIDENT (@table, RESEED, 0)",
        "CREATE PROC p AS EXEC(@sql)\nGO\nEXEC p",
    ],
)
def test_what_cannot_be_checked_is_left_to_the_server_to_confine_and_refused_in_a_hook(prepared, script):
    assert prepared(script).batches[-1].unknowns
    with pytest.raises(ConfigError, match="must stay inside the new database"):
        refuse_escapes(script, "Shop", "after")


def test_a_hook_that_names_the_live_database_runs_in_the_new_one():
    sql = "USE Shop;\nGO\nUPDATE Shop.dbo.T SET a = 1\nGO 2\nALTER DATABASE CURRENT SET ANSI_NULLS ON"
    assert refuse_escapes(sql, "Shop", "after") == sql.replace("USE Shop", "PRINT ''").replace("Shop.", "")
    for statement in ("USE other", "DROP DATABASE Shop", "ALTER DATABASE CURRENT MODIFY NAME = x"):
        with pytest.raises(ConfigError, match="acts outside the new database"):
            refuse_escapes(statement, "Shop", "after")


def test_skip_objects_takes_an_object_or_any_line_of_a_batch(prepared):
    script = "CREATE VIEW v AS SELECT 1\nGO\nCREATE PROC [a b].p AS\nSELECT 2\nGO\nSELECT 3\n+ 4\nGO\nSELECT 5"
    installation = prepared(script, "DBO.v", "[a b].[p]", "Schema.sql:7", "a.sql:9", "sales.v")
    assert words(installation) == "SELECT 5"
    assert installation.notes[3:] == [
        f"skip_objects names {x}, which is not in the scripts." for x in ("a.sql:9", "sales.v")
    ]


def test_an_included_file_runs_once_where_it_is_included_and_keeps_its_own_lines(tmp_path):
    files = {
        "Db.sqlproj": "",
        "bin/Debug/Db_Create.sql": "SELECT 'copy'",
        "Scripts/PostDeploy.sql": ":setvar Row 7\n/*\n:r gone.sql\n*/\nSELECT 1\n:r .\\Data\\a.sql -- it's\nGO 2",
        "Scripts/Data/a.sql": "SELECT $(Row)\nGO\n\nUSE other",
        "Tables/T.sql": "CREATE TABLE T (a int)",
    }
    write_files(tmp_path, files)
    installation = prepare(tmp_path, "Shop", ())
    assert words(installation) == "CREATE TABLE T (a int) GO /* :r gone.sql */ SELECT 1 SELECT 7 GO PRINT ''"
    assert [batch.repeats for batch in installation.batches] == [1, 1, 2]
    assert installation.notes == [f"{tmp_path / 'Scripts/Data/a.sql'}, line 4: USE was not run."]


@pytest.mark.parametrize(
    "command, message",
    [
        (":r gone.sql", "not a file"),
        (":r schema.sql", "includes itself"),
        (":connect production", "does not run :connect"),
        ("!!del *.*", "does not run !!"),
    ],
)
def test_a_sqlcmd_command_that_cannot_be_followed_is_refused(prepared, command, message):
    with pytest.raises(ConfigError, match=f"line 2: .*{message}"):
        prepared(f"SELECT 1\n{command}\n")


def test_the_filegroups_that_the_scripts_declare_or_use_are_found(prepared):
    script = """CREATE DATABASE x ON PRIMARY (NAME = x), FILEGROUP Fast CONTAINS MEMORY_OPTIMIZED_DATA (NAME = y)
        CREATE TABLE T (a int PRIMARY KEY WITH (PAD_INDEX = ON) ON Keys, b int REFERENCES U ON DELETE CASCADE)
            ON [PRIMARY] TEXTIMAGE_ON [Long text]
        CREATE UNIQUE INDEX i ON dbo.T (a) WHERE a IS NOT NULL ON Indexes
        CREATE CLUSTERED COLUMNSTORE INDEX c ON T
        CREATE PARTITION SCHEME s AS PARTITION f TO (Old, [PRIMARY])
        CREATE TABLE P (a int) ON s (a)
        SELECT 1 FROM (SELECT 1 a) x JOIN T ON b = 1"""
    [batch] = prepared(script).batches
    plain = dict.fromkeys(["Keys", "Long text", "Indexes", "Old"], "")
    assert batch.traits.filegroups == {"Fast": "MEMORY_OPTIMIZED_DATA", **plain}


def test_the_table_reader_passes_over_statements_on_the_server(tmp_path):
    (tmp_path / "schema.sql").write_text("\n".join([*SERVER_STATEMENTS, "CREATE TABLE Shop.dbo.T (a int) ON Data"]))
    assert [str(table.name) for table in read_scripts(tmp_path)] == ["T"]


def test_one_line_counts_what_the_scripts_hold_besides_tables(tmp_path):
    write_files(tmp_path, {"a.sql": "CREATE TABLE T (a int) GRANT INSERT, CREATE VIEW TO app"})
    assert other_objects(tmp_path) is None
    files = {
        "b.sql": "CREATE VIEW v AS SELECT 1\nGO\nALTER VIEW dbo.v AS SELECT 2\nGO\nCREATE PROC p AS INSERT T SELECT 1",
        "c.sql": "EXEC sp_executesql @statement = N'CREATE VIEW w AS SELECT ''a b c'''\nINSERT T VALUES (1)",
    }
    write_files(tmp_path, files)
    expected = "The scripts also hold 2 views, 1 procedure and 1 INSERT, which only a rebuild on SQL Server runs."
    assert other_objects(tmp_path) == expected


def test_an_older_definition_that_had_to_wait_does_not_replace_a_newer_one(tmp_path):
    view = "CREATE OR ALTER VIEW v AS SELECT a FROM {}"
    write_files(tmp_path, {"1.sql": view.format("T"), "2.sql": view.format("U"), "3.sql": "CREATE TABLE T (a int)"})
    older, newer, table = batches = prepare(tmp_path, "Shop", ()).batches
    ran = []

    def attempt(batch):
        return TargetError("T is missing") if batch is older and table not in ran else ran.append(batch)

    run_in_passes(batches, attempt, lambda: False)
    assert ran == [table, older, newer]


def test_check_constraints_are_counted_for_targets_that_get_none(tmp_path):
    (script := tmp_path / "s.sql").write_text(
        "CREATE TABLE T (a int CHECK (a > 0), b int);"
        "ALTER TABLE T WITH CHECK ADD CONSTRAINT k CHECK NOT FOR REPLICATION (b > 0);"
        "ALTER TABLE T CHECK CONSTRAINT k"
    )
    assert "hold 2 CHECK constraints," in other_objects(script)


def test_rows_of_constants_are_not_held_as_tokens_and_hide_nothing(prepared, tmp_path):
    row = "(-1.5, N'a''); USE x', NULL, CAST(N'2020-01-01' AS DateTime2(3)))"
    seed = f"INSERT [dbo].[T] ([a], b, c, d) VALUES {row};\n" * 300 + f"INSERT INTO U VALUES {', '.join([row] * 300)}\n"
    assert len(Syntax(seed, "")) < 50
    [batch] = prepared(seed).batches
    assert (batch.sql, batch.traits.writes_rows, batch.traits.steps > 1) == (seed, True, True)
    assert "301 INSERTs" in other_objects(tmp_path / "schema.sql")
    assert prepared(seed.replace("[dbo]", "Shop.dbo")).batches[0].sql == seed.replace("[dbo]", "dbo")
    for rest in (", ((SELECT NEXT VALUE FOR other.dbo.s))", "INSERT other.dbo.T VALUES (1)"):
        with pytest.raises(ConfigError, match="in another database"):
            prepared(seed + rest)
