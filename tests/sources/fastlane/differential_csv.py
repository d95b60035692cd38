"""Random CSV dialects, settings and rows, valid and not, on which the two lanes must agree. scripts/fuzz runs this."""

import json
import random
import sys
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from loader.catalog import ColumnRules
from loader.contracts import Malformed
from loader.sources.csv.decode import CsvDecoder
from loader.sources.csv.file import CsvFormat
from loader.sources.csv.header import Header
from loader.sources.csv.split import row_cutter
from loader.sources.csv.terminators import Terminators
from loader.sources.fastlane import csv_decoder
from loader.sources.json.decode import JsonDecoder
from tests.sources.fastlane.dates import date_column, date_text
from tests.sources.fastlane.differential import TYPES, digits, outcome, value
from tests.support import columns_of

NUMERIC = [column for column in TYPES if column.type.family in ("integer", "decimal", "float")]
OTHERS = columns_of("Node hierarchyid, Note nvarchar(max), Wide decimal(30,8)")
DELIMITERS = [*",,,,;;;\t\t|", "||", "+|", "§", " ", ", ", "\0", "0", "."]
LINE_ENDS = [None] * 12 + ["\n", "\n", "\r\n", "&|\n", "|\n", "|\r\n", "~", "~~", "\r", "¶", ";;", "\n~\n", "\r\r\n"]
NULLS = [None] * 6 + ["NULL", "NULL", "NULL", "", "\\N", "N/A", "0", "-", " ", "a b", "a,b", '"', "∅"]
BLANKS = ["", "", " ", "\t", "\x1c", "\x85", "\xa0", "\u1680", "\u2003", "\u205f", "\u3000", "\0", "(2 rows affected)"]
ODDITIES = [
    *BLANKS,
    "NULL",
    "N/A",
    "True",
    "FALSE",
    "Y",
    "{}",
    '5"',
    '"',
    "\r",
    "\r\n",
    "\b\f\v\x1f",
    "é",
    "あ",
    "٣",
    "²",
]
MUTATIONS = [bytes([byte]) for byte in b'""",,;\t|\r\n\n  \\.019-+e()&~\x00\x1f\x80\xc2\xe2\xed\xff'] + [b'""', b""]


def spelled_number(rng):
    separator = rng.choice([*",,,...' \xa0\u202f\u2009\u2019"])
    groups = (
        (separator if rng.random() < 0.95 else ",") + "".join(rng.choices("0159", k=rng.choice([3] * 12 + [2, 4])))
        for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))
    )
    text = rng.choice(["", "0", "1", "1", digits(rng, 3), digits(rng, 5)]) + "".join(groups)
    text += rng.choice(["", rng.choice(".,") + rng.choice(["", "0", "5", "000", digits(rng, 4)])])
    text += rng.choice([""] * 12 + ["e5", "E-02", "e+", "e"])
    return rng.choice(["{}"] * 12 + ["-{}"] * 4 + ["+{}", "({})", "{}-", "\u2212{}", "  {}", "-{} ", "${}"]).format(
        text
    )


def cell(rng, column, null):
    if (dice := rng.random()) < 0.1:
        return rng.choice(["", null or "", f" {null} "])
    if dice < 0.18:
        return rng.choice(ODDITIES)
    if column.type.family in ("integer", "decimal", "float") and dice < 0.75:
        return spelled_number(rng)
    if column.rules.date_formats:
        return date_text(rng, column).encode(errors="replace").decode()
    text = value(rng, column)
    try:
        return json.loads(text).encode(errors="replace").decode() if text.startswith('"') else text
    except ValueError:
        return text


def some_columns(rng):
    chosen = {c.name: c for c in (rng.choice(rng.choice([TYPES, NUMERIC, OTHERS])) for _ in range(rng.randint(1, 4)))}
    dates = [replace(date_column(rng), name="Dated")] if rng.random() < 0.25 else []
    return dates + [
        replace(
            column,
            nullable=rng.random() < 0.85,
            default=rng.choice([None, "0"]),
            code_page=rng.choice([1252, 65001]),
            rules=ColumnRules(
                null_if=rng.choice([None] * 9 + [("N/A", "-"), ("1",), ("0,0", "1.000", "1,5")]),
                trim=rng.random() < 0.1,
                ignore=rng.random() < 0.05,
            ),
        )
        for column in chosen.values()
    ]


def some_header(rng, columns):
    names = [rng.choice([column.name, column.name.upper()]) for column in columns if rng.random() < 0.95]
    for name in ("", "", 'un"known\\é'):
        if rng.random() < 0.1:
            names.insert(rng.randint(0, len(names)), name)
    delimiter, line_end = rng.choice(DELIMITERS), rng.choice(LINE_ENDS)
    ends = Terminators(delimiter, None if line_end and line_end in delimiter else line_end)
    quoted, spaced = rng.random() < 0.7, rng.random() < 0.15 and delimiter != " "
    lines = int(spaced or rng.random() < 0.5)
    return Header(
        tuple(names) if any(names) else ("other",),
        ends.mark,
        spaced,
        lines,
        all_quoted=quoted and rng.random() < 0.2,
        quoted=quoted,
        padded=not spaced and rng.random() < 0.1,
        ends=ends,
        ruled=rng.random() < 0.2,
    )


def some_row(rng, header, named, null):
    cells = [cell(rng, named.get(name.lower(), OTHERS[1]), null) for name in header.names]
    if rng.random() < 0.06:
        cells = [rng.choice(BLANKS[: rng.choice([1, 99])]) for _ in cells[: rng.choice([1, 99])]]
    if rng.random() < 0.06:
        cells = rng.choice([cells[:-1], [*cells, ""], [*cells, "", rng.choice(ODDITIES)]])
    ends = header.ends
    for number, text in enumerate(cells):
        if rng.random() < 0.02:
            text += rng.choice([ends.delimiter, *ends.line_ends]) + rng.choice(["", "\n", "\r\n"])
        is_special = any(mark in text for mark in ('"', "\r", "\n", ends.delimiter, ends.line_ends[0]))
        if header.quoted and rng.random() < (0.98 if is_special or header.all_quoted else 0.15):
            text = '"' + text.replace('"', '""') + '"'
        cells[number] = " " * rng.choice([0, 1, 1, 2]) * header.spaced + text
    return ends.delimiter.join(cells) + rng.choice(ends.line_ends) + rng.choice([""] * 9 + ["\n", "\r\n"])


def case(rng):
    columns, null = some_columns(rng), rng.choice(NULLS)
    header = some_header(rng, columns)
    named = {column.name.lower(): column for column in columns}
    data = bytearray("".join(some_row(rng, header, named, null) for _ in range(rng.randint(1, 20))).encode())
    for _ in range(rng.choice([0, 0, 0, 1, 1, 3])):
        place = rng.randrange(len(data) + 1)
        data[place : place + rng.choice([0, 1, 1, 1, 4, len(data)])] = rng.choice(MUTATIONS)
    return CsvFormat(header, rng.choice([None, None, ".", ","]), null), columns, bytes(data)


def python_lane(form, columns):
    decoder = CsvDecoder(form.header, form.decimal, form.null, columns)
    decoder._json = JsonDecoder(columns)
    return decoder


def with_originals(decoder, columns, data):
    found = outcome(decoder, columns, data)
    return found if isinstance(found[0], int) else (found, decoder(columns).originals(data, range(found[1].records)))


def as_json(decoder, columns, data):
    decoder = decoder(columns)
    try:
        pieces = [piece for piece in decoder._pieces(data) if piece.records]
    except Malformed as error:
        return error.index, error.reason
    refusals = [pair for piece in pieces for pair in piece.refusals.items()]
    return b",".join(piece.json for piece in pieces), sum(piece.records for piece in pieces), refusals, decoder._marks


def compare(seed):
    rng = random.Random(seed)
    form, columns, data = case(rng)
    about = f"seed {seed}\n{form}\n{[(c.name, str(c.type)) for c in columns]}\n{data}"
    result = as_json if seed % 4 else with_originals  # Equal JSON implies the rest, and is far quicker to check.
    slow = result(lambda columns: python_lane(form, columns), columns, data)
    # Small bounds make the compiled lane take the chunk in several pieces.
    bounds = {"PYTHON_BYTES": rng.choice([1, 40, 9999]), "_MOST_JSON": rng.choice([1, 200, 9999, 9999])}
    with patch.multiple(csv_decoder, **bounds):
        # Unlike bytes, this copy has no NUL after its end, so the sanitizer sees a read of even one byte too many.
        fast = result(form.decoder, columns, np.frombuffer(data, np.uint8).copy().data)
    assert fast == slow, f"{about}\n{fast}\n{slow}"

    if not isinstance(slow[0], int) and (cut := row_cutter(form.header)(bytearray(data), rng.randint(0, len(data)))):
        rows = python_lane(form, columns)._rows
        assert rows(data[: cut[0]]) + rows(data[cut[1] :]) == rows(data), f"{about}\ncut at {cut}"


if __name__ == "__main__":
    deadline, first = time.monotonic() + float(sys.argv[1]), random.randrange(10**12)
    seed = first
    while time.monotonic() < deadline:
        compare(seed := seed + 1)
    print(f"The lanes agreed on {seed - first:,} chunks of CSV, from seed {first + 1}.")
