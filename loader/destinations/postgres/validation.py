"""Asks PostgreSQL which values a type accepts, and how it spells them, so that a bad one never reaches COPY."""

import json
import re
import weakref
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from loader.catalog import SqlType
from loader.catalog.types import Validate
from loader.coercion.numbers import ungrouped
from loader.destinations.postgres.connection import PostgresConnection
from loader.destinations.postgres.reader import READ_SETTINGS
from loader.destinations.sql.portable import literal

Form = Literal["json", "array", "composite", "money", "string", "plain"]

# How a JSON value starts that stands for an array or a row. An array's own text may start with bounds, as in [0:1]=.
_JSON_STARTS = {"array": r"^\s*\[(?![-+\d\s]+(:|\]\s*[=[]))", "composite": r"^\s*\{"}
# Before version 16, only an exception block can try a value. A DO block needs no right to create anything, but has
# no parameters and no result, so both pass through a setting. The errors raised again are not the value's fault.
_BLOCK = """
DECLARE given text; answers json[] := '{{}}';
BEGIN
    FOR given IN SELECT json_array_elements_text(current_setting('loader.batch')::json) LOOP
        BEGIN
            answers := array_append(answers, to_json(format('%s', {value})));
        EXCEPTION
            WHEN transaction_rollback OR insufficient_resources OR object_not_in_prerequisite_state
                OR operator_intervention OR system_error OR insufficient_privilege THEN RAISE;
            WHEN OTHERS THEN answers := array_append(answers, json_build_array(SQLSTATE, SQLERRM));
        END;
    END LOOP;
    PERFORM set_config('loader.batch', to_json(answers)::text, true);
END
"""
_CHECK_VIOLATION = "23514"
_PLAIN_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_DIGITS_WITH_COMMA = re.compile(r"[\d.]*,[\d.,]*")
_QUOTED = re.compile(r':? ?["«»].*["«»]', re.DOTALL)

# The columns of one parser share a connection, which closes with the last of them.
_connections = weakref.WeakValueDictionary[str, PostgresConnection]()


def _connect(url: str, timeout: float) -> PostgresConnection:
    if (db := _connections.get(url)) is None:
        db = _connections[url] = PostgresConnection(url, timeout)
        weakref.finalize(db, db.raw.close)
        db.execute(READ_SETTINGS)
    return db


def _reason(state: str, message: str) -> str:
    """The server quotes the value, which may be long or secret. For a failed check it quotes the constraint."""
    return message if state == _CHECK_VIOLATION else _QUOTED.sub("", message).strip()


def _has_doubtful_comma(amount: str) -> bool:
    """The server drops every comma from money, so it would read 1,5 as 15."""
    found = _DIGITS_WITH_COMMA.search(amount)
    return found is not None and not ungrouped(found[0], "." if "$" in amount else None)


@dataclass(frozen=True)
class PostgresValidator:
    url: str = field(repr=False)
    timeout: float
    declared: str  # the column's type as SQL writes it, which may be a domain
    form: Form

    def start(self, kind: SqlType) -> Validate:
        return _Validation(self, kind)

    def statement(self) -> str:
        """A CAST would silently cut a value to fit varchar(n)[] or bit(n). json_to_record reads it as COPY does."""
        if self.form == "json":
            value = f"CAST(given AS {self.declared})"
        elif self.form == "money":  # A plain number's point is a decimal point, whatever lc_monetary says.
            amount = f"CASE WHEN given ~ {literal(_PLAIN_NUMBER)} THEN given::numeric::money ELSE given::money END"
            value = f"CAST({amount} AS {self.declared})"
        else:
            member = "to_json(given)"
            if start := _JSON_STARTS.get(self.form):
                member = f"CASE WHEN given ~ {literal(start)} THEN given::json ELSE {member} END"
            value = f"(SELECT v FROM json_to_record(json_build_object('v', {member})) AS r (v {self.declared}))"
        return f"DO {literal(_BLOCK.format(value=value))}"


class _Validation:
    """Validates one column's batches. It connects when it is first given a value."""

    def __init__(self, validator: PostgresValidator, kind: SqlType) -> None:
        self._validator, self._kind = validator, kind
        self._db: PostgresConnection | None = None

    def _ask(self, texts: list[str]) -> list[str | list[str]]:
        """Returns, for each text, the server's spelling of it, or an error's code and message."""
        db = self._db = self._db or _connect(self._validator.url, self._validator.timeout)
        with db.transaction():
            db.query("SELECT set_config('loader.batch', ?, true) IS NULL", json.dumps(texts, ensure_ascii=False))
            db.execute(self._validator.statement())
            return list(db.query("SELECT current_setting('loader.batch')::json")[0][0])

    def _ask_of_money(self, texts: list[str]) -> list[str | list[str]]:
        asked = [ungrouped(text.strip()) or text for text in texts]
        doubt = ["", "not an amount: its comma could mean more than one thing"]
        return [
            doubt if answer != text and _has_doubtful_comma(text) else answer
            for text, answer in zip(asked, self._ask(asked), strict=True)
        ]

    def __call__(self, array: pa.Array) -> tuple[pa.Array, dict[int, str]]:
        from loader.destinations.postgres.rows import printable  # The session has no use for pyarrow.compute.

        texts = printable(array, self._kind).cast(pa.string()).to_pylist()
        keeps_blanks = self._validator.form == "string"
        distinct = [text for text in dict.fromkeys(texts) if text is not None and (keeps_blanks or text.strip())]
        ask = self._ask_of_money if self._validator.form == "money" else self._ask
        by_text = dict(zip(distinct, ask(distinct), strict=True))
        answers = list(map(by_text.get, texts))
        reasons = {row: _reason(*answer) for row, answer in enumerate(answers) if isinstance(answer, list)}
        if self._kind.is_opaque:
            return pa.array([answer if isinstance(answer, str) else None for answer in answers], pa.string()), reasons
        return array.take(pa.array([None if row in reasons else row for row in range(len(array))], pa.int64())), reasons
