"""The SQL for merges, references and keys: its text in each dialect, and its effect on an in-process DuckDB."""

from contextlib import closing
from importlib import import_module

import pytest

from loader.catalog import SqlType, TableName
from loader.catalog.tsql import parse_script
from loader.contracts import POSITION_COLUMN, PublishOptions, Reference, Stage, Staged
from loader.destinations.duckdb.dialect import DuckDialect
from loader.destinations.sql import keys
from loader.destinations.sql.staged_rows import StagedRows
from loader.errors import ConfigError, DataError
from tests.destinations.sql.staging import Staging

# Both names hold the quoting characters of both families of SQL.
SCHEMA = """
CREATE TABLE [p]]"] (id int PRIMARY KEY, [k]]"] char(3));
CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES [p]]"] (id), [k]]"] char(3));
"""
TABLES = parse_script(SCHEMA)
PARENT, CHILD = TABLES
BY_CODE = Reference("p", PARENT.name, "id", (('k]"', 'k]"'),))
CLASSES = {"duckdb": "DuckConnection", "postgres": "PostgresConnection", "sqlserver": "SqlServerConnection"}


def unconnected(database):
    """A connection that was never opened, and so can only build statements."""
    try:
        kind = getattr(import_module(f"loader.destinations.{database}.connection"), CLASSES[database])
    except ConfigError as missing:
        pytest.skip(str(missing))
    db = kind.__new__(kind)
    db.only = db.relation  # PostgreSQL would ask its server whether the table is partitioned.
    return db


@pytest.mark.parametrize(
    ("database", "join"),
    [
        ("duckdb", '''_loader_target."main"."p]""" AS r0 ON rtrim(r0."k]""", ' ') = rtrim(s."k]""", ' ')'''),
        ("postgres", '''"public"."p]""" AS r0 ON rtrim(r0."k]""", ' ') = rtrim(s."k]""", ' ')'''),
        ("sqlserver", '[dbo].[p]]"] AS r0 ON r0.[k]]"] = s.[k]]"]'),
    ],
)
def test_a_reference_is_an_outer_join_on_the_parents_key(database, join):
    db, stage = unconnected(database), Stage(TableName("dbo", "s"), CHILD, (CHILD.column('k]"'), POSITION_COLUMN))
    rows = StagedRows(db, Staged(stage, 1, "", options=PublishOptions(references=(BY_CODE,))), {}, TABLES)
    assert rows.source == f"{db.relation(stage.name)} AS s LEFT JOIN {join}"
    assert (rows.values["p"], rows.deferred) == (f"r0.{db.quote('id')}", [])


@pytest.mark.parametrize(
    ("database", "condition"),
    [
        ("duckdb", 'c."p" IS NOT NULL AND NOT EXISTS (SELECT 1 FROM parents AS p WHERE p."id" = c."p")'),
        ("postgres", 'c."p" IS NOT NULL AND NOT EXISTS (SELECT 1 FROM parents AS p WHERE p."id" = c."p")'),
        ("sqlserver", "c.[p] IS NOT NULL AND NOT EXISTS (SELECT 1 FROM parents AS p WHERE p.[id] = c.[p])"),
    ],
)
def test_an_orphan_has_a_key_and_no_parent(database, condition):
    [(_, key)] = keys.declared_keys([CHILD], TABLES)
    found = keys.orphans(unconnected(database), "children", "parents", key, [SqlType("int")])
    assert found == f"children AS c WHERE {condition}"


@pytest.mark.parametrize(
    ("database", "same", "differs", "insert"),
    [
        (
            "duckdb",
            "(a IS NOT DISTINCT FROM b)",
            "encode(CAST(a AS text)) IS DISTINCT FROM encode(CAST(b AS text))",
            'INSERT INTO _loader_target."main"."p]""" ("k]""") SELECT 1',
        ),
        (
            "postgres",
            "ARRAY[CASE WHEN true THEN a ELSE b END] = ARRAY[CASE WHEN false THEN a ELSE b END]",
            'CAST(a AS text) COLLATE "C" IS DISTINCT FROM CAST(b AS text) COLLATE "C"',
            'INSERT INTO "public"."p]""" ("k]""") OVERRIDING SYSTEM VALUE SELECT 1',
        ),
        (
            "sqlserver",
            "((a = b OR a IS NULL AND b IS NULL) AND ISNULL(a, '') = ISNULL(b, ''))",
            "CAST(CAST(a AS nvarchar(max)) AS varbinary(max)) <> CAST(CAST(b AS nvarchar(max)) AS varbinary(max))",
            'INSERT INTO [dbo].[p]]"] WITH (TABLOCK) ([k]]"]) SELECT 1',
        ),
    ],
)
def test_a_merge_matches_null_keys_and_compares_text_as_bytes(database, same, differs, insert):
    db, text = unconnected(database), SqlType("nvarchar", 9)
    assert db.same("a", "b", text, nulls=True) == same
    assert differs in db.differs("a", "b", text)
    assert db.insert(PARENT.name, ['k]"'], "SELECT 1") == insert


@pytest.fixture
def target(tmp_path):
    staging = Staging(DuckDialect(tmp_path / "t.duckdb", read_only=False), tmp_path, SCHEMA)
    with closing(staging.session):
        staging.load('p]"', parents((1, "a"), (2, "b"), (3, "c")))
        yield staging


def parents(*rows):
    return [{"id": number, 'k]"': code} for number, code in rows]


@pytest.mark.parametrize(
    ("options", "codes", "counts"),
    [
        ({}, "aAcd", {"inserted": 1, "updated": 1, "unchanged": 1}),
        ({"delete_missing": True}, "aAd", {"inserted": 1, "updated": 1, "unchanged": 1, "deleted": 1}),
        ({"newer": 'k]"'}, "abcd", {"inserted": 1, "unchanged": 2}),
    ],
)
def test_a_merge_changes_only_what_differs(target, options, codes, counts):
    rows = parents((1, "a"), (2, "A"), (4, "d"))
    assert +target.load('p]"', rows, mode="merge", natural_key=("id",), **options).counts == counts
    assert "".join(code for _, code in target.rows('p]"')) == codes


def test_a_merge_compares_values_only_in_predicates_which_masking_leaves_alone(target, monkeypatch):
    sent, query = [], target.db.query
    monkeypatch.setattr(target.db, "query", lambda sql, *values: sent.append(sql) or query(sql, *values))
    target.load('p]"', parents((1, "z")), mode="merge", natural_key=("id",))
    comparing = [sql for sql in sent if sql.startswith("SELECT") and " IS DISTINCT FROM " in sql]
    assert [sql.partition(" FROM ")[0] for sql in comparing] == ["SELECT COUNT(*)"]


def test_a_reference_takes_its_parents_id_or_refuses_the_row(target):
    target.load("c", [{"id": 1, 'k]"': "c  "}, {"id": 2, 'k]"': None}], references=(BY_CODE,))
    assert [row[:2] for row in target.rows("c")] == [(1, 3), (2, None)]
    with pytest.raises(DataError, match=r"record 2, .* has no row for \('z'\)"):
        target.load("c", [{"id": 1, 'k]"': "a"}, {"id": 2, 'k]"': "z"}], references=(BY_CODE,))
