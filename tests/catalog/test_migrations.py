"""Scripts as teams keep them."""

import pytest

from loader.catalog.ddl import column_definition
from loader.catalog.tsql import parse_script, read_scripts
from loader.errors import ConfigError


def columns(table):
    return [column_definition(column) for column in table.columns]


def test_numbered_migrations_add_alter_rename_and_drop(tmp_path):
    steps = {
        "V1__start.sql": """
            IF OBJECT_ID('app.Child') IS NOT NULL ALTER TABLE app.Child DROP CONSTRAINT FK
            DROP TABLE IF EXISTS app.Child, app.Old
            CREATE TABLE app.Old (Id int PRIMARY KEY, Nick varchar(5) NOT NULL CONSTRAINT DF DEFAULT '', Gone int)
            CREATE TABLE app.Child (P int CONSTRAINT FK REFERENCES app.Old (Id), Q int REFERENCES Spare)
            CREATE TABLE Spare (Id int PRIMARY KEY)
            CREATE INDEX A ON app.Old (Gone) CREATE INDEX B ON app.Old (Nick) CREATE INDEX C ON app.Old (Nick)""",
        "V2__change.sql": """
            IF NOT EXISTS (SELECT 1) BEGIN CREATE TABLE app.Old (Other int) END
            IF COL_LENGTH('app.Old', 'Nick') IS NULL ALTER TABLE app.Old ADD Nick int NULL, Extra bit
            GO
            EXEC sp_rename 'app.Old', 'New'; EXEC sys.sp_rename N'[app].[New].[Id]', N'Key', 'COLUMN'
            EXECUTE sp_rename @newname = 'D', @objname = 'app.New.C', @objtype = 'INDEX'""",
        "V10__last.sql": """
            ALTER TABLE app.New ALTER COLUMN Nick nvarchar(9)
            ALTER TABLE app.New DROP CONSTRAINT IF EXISTS DF, COLUMN Gone
            DROP INDEX B ON app.New; DROP TABLE Spare; ALTER SCHEMA dbo TRANSFER app.Child""",
        "U10__last.sql": "DROP TABLE app.New",
    }
    for name, text in steps.items():
        (tmp_path / name).write_text(text, encoding="utf-16")
    new, child = read_scripts(tmp_path)
    assert (str(new.name), str(child.name)) == ("app.New", "Child")
    assert columns(new) == ["[Key] int NOT NULL", "[Nick] nvarchar(9) NULL", "[Extra] bit NULL"]
    assert [(index.name, index.columns) for index in new.indexes] == [(None, ("Key",)), ("D", ("Nick",))]
    assert [(key.name, key.parent, key.parent_columns) for key in child.foreign_keys] == [("FK", new.name, ("Key",))]


def test_a_project_folder_with_variables_and_alias_types(tmp_path):
    files = {
        "0.sql": ':setvar Area "sales"\n:on error exit',
        "Keys/FK.sql": "ALTER TABLE [$(Area)].T ADD UNIQUE (Name)",
        "Tables/T.sql": "CREATE TABLE $(area).T (Name [dbo].[Name], Nick Name NULL)",
        "Types/Name.sql": "CREATE TYPE [Name] FROM nvarchar(50) NOT NULL; CREATE TYPE List AS TABLE (a int)",
        "Procedures/P.sql": "CREATE OR ALTER PROCEDURE p AS BEGIN CREATE TABLE Inner1 (a int) DROP TABLE sales.T END",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    [table] = read_scripts(tmp_path)
    assert (str(table.name), len(table.indexes)) == ("sales.T", 1)
    assert columns(table) == ["[Name] nvarchar(50) NOT NULL", "[Nick] nvarchar(50) NULL"]
    (tmp_path / "all.sql").write_text(":r Tables/T.sql")
    with pytest.raises(ConfigError, match="Give their folder"):
        read_scripts(tmp_path / "all.sql")


def test_temporal_masked_and_computed_columns_and_inline_indexes():
    [table] = parse_script("""
        CREATE TABLE T (
            Id int DEFAULT (NEXT VALUE FOR s.Ids) NOT NULL INDEX IX NONCLUSTERED,
            Mail varchar(9) MASKED WITH (FUNCTION = 'email()') NULL,
            Upper AS CASE WHEN Id > 0 THEN UPPER(Mail) END,
            Since datetime2 GENERATED ALWAYS AS ROW START HIDDEN NOT NULL,
            Until datetime2 GENERATED ALWAYS AS ROW END NOT NULL,
            PERIOD FOR SYSTEM_TIME (Since, Until), INDEX CS CLUSTERED COLUMNSTORE
        ) WITH (SYSTEM_VERSIONING = ON (HISTORY_TABLE = dbo.H))""")
    assert ([column.name for column in table.writable], len(table.columns), len(table.indexes)) == (
        ["Id", "Mail"],
        5,
        2,
    )
