import pytest

from loader.catalog.ddl import definition
from loader.catalog.graph import groups
from loader.catalog.tsql import parse_script, tokens
from loader.errors import ConfigError

SCRIPT = """
USE master; DROP DATABASE x -- CREATE TABLE InComment (a int)
/* nested /* CREATE TABLE Nor (a int) */ still a comment */
PRINT 'CREATE TABLE InString (a int)'
GRANT CREATE TABLE TO someone
GO
create table "sales"."Order Line" (
    [Id] [bigint] IDENTITY(5, 2) NOT NULL,
    OrderId int CONSTRAINT FK_Order REFERENCES dbo.[Order] ON DELETE CASCADE,
    Price numeric(9, 2) NOT NULL CONSTRAINT DF DEFAULT -1.5 CHECK (Price <> 0),
    Note varchar(MAX) COLLATE Cyrillic_General_CI_AS,
    Total AS Price * 2 PERSISTED,
    CONSTRAINT [PK]]] PRIMARY KEY NONCLUSTERED (Id DESC) WITH (PAD_INDEX = OFF) ON [PRIMARY],
) ON [PRIMARY]
CREATE TABLE [Order] (Id int PRIMARY KEY, Code nchar)
ALTER TABLE [Order] ADD Made datetime2(3) NULL, CONSTRAINT UQ UNIQUE (code)
ALTER TABLE [Order] ADD DEFAULT (getdate()) FOR Made
CREATE UNIQUE INDEX IX ON sales.[Order Line] (OrderId, Price) INCLUDE (Note) WHERE OrderId IS NOT NULL
go
"""


def test_a_script_is_understood():
    line, order = parse_script(SCRIPT)
    assert [(c.name, str(c.type), c.nullable) for c in line.writable] == [
        ("Id", "bigint", False),
        ("OrderId", "int", True),
        ("Price", "numeric(9,2)", False),
        ("Note", "varchar(max)", True),
    ]
    assert (line.column("id").identity, line.column("price").default) == ((5, 2), "-1.5")
    assert (line.column("Note").code_page, line.column("Total").computed) == (1251, "Price * 2 PERSISTED")
    assert [(index.name, index.where) for index in line.indexes] == [("PK]", None), ("IX", "OrderId IS NOT NULL")]
    [key] = line.foreign_keys
    assert (key.parent, key.parent_columns, key.on_delete) == (order.name, ("Id",), "CASCADE")
    assert [index.columns for index in order.unique_keys] == [("Id",), ("Code",)]
    assert (order.column("Made").default, order.column("Id").nullable) == ("(getdate())", False)


def test_a_written_definition_reads_back_the_same():
    for table in parse_script(SCRIPT):
        assert list(parse_script(definition(table))) == [table]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("\nCREATE TABLE t (a int\nb int)", "x.sql, line 3: expected , or \\)"),
        ("CREATE TABLE t (a varchar(9000))", "line 1: the length"),
        ("CREATE TABLE t (a int, A int)", "two columns"),
        ("CREATE TABLE t (a int,\nPRIMARY KEY (b))", "line 2: t has no column b"),
        ("PRINT 'oops\nCREATE TABLE t (a int)", "line 1: this ' is never closed"),
    ],
)
def test_what_cannot_be_read_is_an_error_with_its_line(script, message):
    with pytest.raises(ConfigError, match=message):
        parse_script(script, "x.sql")


def test_groups_put_parents_first_and_survive_cycles():
    found = groups({"line": ["order"], "order": ["user"], "user": [], "a": ["b"], "b": ["a"], "alone": []})
    assert [found[0], sorted(found[1]), found[2]] == [["user", "order", "line"], ["a", "b"], ["alone"]]


def test_skipped_statements_are_never_made_into_tokens(monkeypatch):
    made = []
    monkeypatch.setattr(tokens, "Token", lambda *parts, make=tokens.Token: made.append(parts) or make(*parts))
    rows = "INSERT [create] (drop_it) VALUES (1, N'it''s; DROP TABLE a', 0x1e) -- ALTER\n" * 500
    script = f"CREATE TYPE n FROM int {rows} CREATE TABLE a (x n)\nGO\nCREATE PROC p AS {rows}\nGO\n{rows}"
    assert [table.name.name for table in parse_script(script + "SELECT 1CREATE TABLE b (y int)")] == ["a", "b"]
    assert len(made) < 100
