"""Finds statements in a user's SQL that would commit, roll back or otherwise escape the loader's transaction."""

import re
import sys
from collections.abc import Iterator
from typing import Literal

from loader.errors import ConfigError

Dialect = Literal["tsql", "postgres", "duckdb"]

_COMMENTS = r"--[^\r\n]*|(?P<comment>/\*)"
_QUOTED = r"""'[^']*(?:''[^']*)*'|"[^"]*(?:""[^"]*)*\""""
_DOLLAR_QUOTED = r"(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)"
_NUMBER = r"\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_STANDARD = re.compile(
    rf"{_COMMENTS}|e'(?:[^'\\]|\\.|'')*'|{_QUOTED}|{_DOLLAR_QUOTED}|[\w$]+|\S", re.IGNORECASE | re.DOTALL
)
# T-SQL has no dollar quotes. They are skipped anyway, so that this pattern also works when the target is unknown.
_TSQL = re.compile(
    rf"{_COMMENTS}|{_QUOTED}|\[[^\]]*(?:\]\][^\]]*)*\]|{_DOLLAR_QUOTED}|{_NUMBER}|[\w@#$]+|\S",
    re.IGNORECASE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_TRANSACTION = ("TRAN", "TRANSACTION")
# These are reserved words, so after ROLLBACK TRANSACTION they begin a statement and cannot name a savepoint.
_TSQL_STATEMENTS = re.compile(
    "ALTER|BEGIN|BREAK|CLOSE|COMMIT|CONTINUE|CREATE|DBCC|DEALLOCATE|DECLARE|DELETE|DENY|DROP|ELSE|END|EXEC|EXECUTE|"
    "FETCH|GOTO|GRANT|IF|INSERT|MERGE|OPEN|PRINT|RAISERROR|RETURN|REVERT|REVOKE|ROLLBACK|SAVE|SELECT|SET|TRUNCATE|"
    "UPDATE|USE|WAITFOR|WHILE|WITH|THROW|[;(]|"
)


def skip_comment(sql: str, position: int) -> tuple[int, bool]:
    """Skips a comment, which may nest, from just after its /*. Returns the new position, and whether it was closed."""
    depth = 1
    while depth and (edge := _COMMENT_EDGE.search(sql, position)):
        depth, position = depth + (1 if edge[0] == "/*" else -1), edge.end()
    return position, not depth


def tokens(sql: str, dialect: Dialect) -> Iterator[str]:
    """Yields words, quoted text and punctuation as they are written. Comments, which may nest, are left out."""
    pattern, position = _TSQL if dialect == "tsql" else _STANDARD, 0
    while match := pattern.search(sql, position):
        position = match.end()
        if match["comment"]:
            position, _ = skip_comment(sql, position)
        elif not match[0].startswith("--"):
            yield match[0]


def transaction_statement(batch: str, dialect: Dialect) -> str | None:
    """Returns the first statement that must not run inside the loader's transaction, or None."""
    # A script may hold millions of tokens. Equal words share their memory, and no rule looks inside a constant.
    words = [
        "'" if token[0].isdigit() or token[-1] == "'" else sys.intern(token.upper()) for token in tokens(batch, dialect)
    ]
    return _in_tsql(words) if dialect == "tsql" else _in_standard_sql(words)


def refuse_transaction_statements(name: str, batch: str, dialect: Dialect) -> None:
    if statement := transaction_statement(batch, dialect):
        raise ConfigError(
            f"{name} runs inside the table's transaction, so it must not {statement}. "
            "Take that out, or put the script around the whole run."
        )


def _in_tsql(words: list[str]) -> str | None:
    """Looks at every word, since T-SQL needs no semicolons. That is safe because the statements' words are reserved."""
    words, depth = ["", *words, "", ""], 0
    for index in range(1, len(words) - 2):
        previous, word, second, third = words[index - 1 : index + 3]
        depth += (word == "(") - (word == ")")
        if depth or previous == ".":  # such as the hint in OPTION (USE PLAN ...)
            continue
        if previous in ("CREATE", "ALTER", "REPLACE") and word in ("PROC", "PROCEDURE", "TRIGGER"):
            return None  # its body is the rest of the batch, and does not run yet
        if word == "USE" or (word == "COMMIT" and not (previous == "ON" and second in ("DROP", "DELETE", "PRESERVE"))):
            return word
        if word == "ROLLBACK" and (second not in _TRANSACTION or _TSQL_STATEMENTS.fullmatch(third)):
            return word
        if word == "BEGIN" and second in (*_TRANSACTION, "DISTRIBUTED"):
            return "BEGIN TRANSACTION"
        if word in ("IMPLICIT_TRANSACTIONS", "ANSI_DEFAULTS") and _is_switched_on(words, index):
            return f"SET {word} ON"
    return None


def _is_switched_on(words: list[str], index: int) -> bool:
    """Whether the option at `index` is part of a SET ... ON, which may list several options."""
    first = last = index
    while words[first - 1] == ",":
        first -= 2
    while words[last + 1] == ",":
        last += 2
    return words[first - 1] == "SET" and words[last + 1] == "ON"


def _in_standard_sql(words: list[str]) -> str | None:
    for statement in _statements(words):
        first, second, third = [*statement, "", "", ""][:3]
        if first in ("COMMIT", "END", "ABORT", "BEGIN") or (first == "ROLLBACK" and "TO" not in (second, third)):
            return first
        if first in ("START", "PREPARE") and second == "TRANSACTION" and third not in ("AS", "("):
            return f"{first} {second}"
    return None


def _statements(words: list[str]) -> Iterator[list[str]]:
    """Splits words into statements at semicolons, except inside a function body of BEGIN ATOMIC ... END."""
    statement: list[str] = []
    in_body = False
    for word in words:
        if word == ";" and not in_body:
            yield statement
            statement = []
            continue
        if word == "ATOMIC" and statement[-1:] == ["BEGIN"] and statement[0] == "CREATE":
            in_body = True
        elif word == "END" and in_body and statement[-1] in (";", "ATOMIC"):
            in_body = False
        statement.append(word)
    yield statement
