"""Random tables and records, valid and not, on which the two lanes must agree. scripts/fuzz runs this file."""

import base64
import json
import random
import sys
import time
from dataclasses import replace
from unittest.mock import patch

import pyarrow as pa

from loader.batches.columns import batch_schema
from loader.catalog import MAX, Column, ColumnRules, SqlType
from loader.catalog.types import NativeType
from loader.contracts import Malformed, Tally
from loader.sources.fastlane import _native
from loader.sources.fastlane.decoder import FastDecoder
from loader.sources.json import brackets, dense
from loader.sources.json.decode import JsonDecoder
from tests.sources.fastlane.dates import date_case
from tests.support import columns_of

TYPES = columns_of(
    ", ".join(
        f"c{number} {kind}"
        for number, kind in enumerate(
            [
                "bit",
                "tinyint",
                "smallint",
                "int",
                "bigint",
                "decimal(5,2)",
                "decimal(4,4)",
                "decimal(18,4)",
                "decimal(19,0)",
                "decimal(20,3)",
                "decimal(38,0)",
                "decimal(38,20)",
                "money",
                "smallmoney",
                "float",
                "real",
                "date",
                "time(0)",
                "time(7)",
                "datetime",
                "smalldatetime",
                "datetime2(0)",
                "datetime2(3)",
                "datetime2(7)",
                "datetimeoffset(2)",
                "datetimeoffset(7)",
                "uniqueidentifier",
                "char(3)",
                "varchar(6)",
                "varchar(max)",
                "nvarchar(6)",
                "nvarchar(max)",
                "xml",
                "binary(5)",
                "varbinary(4)",
                "image",
                "geography",
            ]
        )
    )
)
NATIVES = [
    SqlType("nvarchar", MAX, native=NativeType("numeric", is_numeric=True)),
    SqlType("nvarchar", MAX, native=NativeType("numeric(40,2)", is_numeric=True, digits=(40, 2))),
    SqlType("nvarchar", MAX, native=NativeType("jsonb", is_opaque=True)),
    SqlType("nvarchar", 6, native=NativeType("varchar(6)", characters=6)),
    SqlType("nvarchar", MAX, native=NativeType("text", encoding="latin-1")),
    SqlType("smallint", native=NativeType("TINYINT", limits=(-128, 127))),
]
TYPES = [*TYPES, *(Column(f"c{100 + number}", kind) for number, kind in enumerate(NATIVES))]
EDGES = [2**7, 2**8, 2**15, 2**31, 2**63, 2**64, 10**3, 10**18, 10**19, 922337203685477, 214748]
ODDITIES = ['""', '" "', "null", "true", "false", "NaN", "[1]", '{"a":[]}', "-0", "-0.0", "1e400", '"<a/>"', '"True"']
ODDITIES += ["-Infinity", '"NULL"', '"a\\u0000"', '"\\udd8a"', "{}", "0", '"0.0"', '"1900-01-01T00:00:00"', '"n/a"']
MARKERS = ["", "NULL", "n/a", "{}", "[1]", "0", "1", "-1.0", "2.004", "true", "1900-01-01"]
FLAGS = ["1", "false", "True", "FALSE", "t", "F", "y", "N", "Yes", "no", "tr", "yess", "1.0", " y"]
XML = [
    "<a b='1'/>",
    "é",
    "<!--a-->",
    "<![CDATA[<]]>",
    "<?p a?>",
    "<a>",
    "</a>",
    "<!--",
    "-->",
    "<![CDATA[",
    "]]>",
    "<?p ",
    "?>",
]
XML += ["<?xml version='1.0'?>", "</x>", "<x>", "&amp", ";", "-"]
NESTED_KEYS = ['"a"', '"\\u0061"', '"b"', '"_loader_base64"', '"\\u005floader_unknown_type"']
MUTATIONS = [bytes([byte]) for byte in b'"\\{}[],: \n0159-+.eETZ=/u\x00\x1f\x7f\x80\xc0\xe0\xed\xf4\xff'] + [
    *(b"\\u0000", b"\\ud83e", b"\\udd8a", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe0\x80\x80", b"null", b""),
    *(b"\xc1\xbf", b"\xf0\x8f\xbf\xbf", b"\xf5\x80\x80\x80", b"\xc3", b"\xe2\x82", b"\xf0\x9f\xa6"),
]


def digits(rng, most):
    return "".join(rng.choices("0012459999", k=rng.randint(1, most)))


def number(rng):
    whole = (
        rng.choice(EDGES) + rng.randint(-1, 1) if rng.random() < 0.15 else int(digits(rng, rng.choice([1, 2, 9, 22])))
    )
    text = f"{rng.choice(['', '', '-'])}{whole}" + rng.choice(["", "", ".0", "." + digits(rng, rng.choice([2, 6, 24]))])
    text += f"{rng.choice('eE')}{rng.randint(-50, 40)}" if rng.random() < 0.08 else ""
    if rng.random() < 0.1:  # the spellings that only a string may have
        return json.dumps(
            rng.choice(["+", "00", "-0", "", " ", "  "]) + text.lstrip("0") + rng.choice(["", "", ".", "e", "E+2", " "])
        )
    if rng.random() < 0.1:
        text = repr(rng.uniform(-10, 10) * 10 ** rng.randint(-6, 18))
    return f'"{text}"' if rng.random() < 0.15 else text


def moment(rng, family):
    year = rng.choice([0, 1, 1752, 1753, 1899, 1900, 2000, 2024, 2079, 2100, 9999, rng.randrange(10_000)])
    day = rng.choice(["01-01", "02-28", "02-29", "06-06", "12-31", f"{rng.randrange(14):02}-{rng.randrange(33):02}"])
    clock = rng.choice(["00:00:00", "23:59:59", "23:59:29", ":".join(f"{rng.randrange(n):02}" for n in (25, 61, 61))])
    clock += rng.choice(["", "." + digits(rng, 8)])
    zone = rng.choice(["", "", "Z", f"{rng.choice('+-')}{rng.randrange(16):02}:{rng.choice(['00', '45', '60'])}"])
    return json.dumps(
        clock if family == "time" else f"{year:04}-{day}" + rng.choice(["", f"T{clock}{zone}", f" {clock}"])
    )


def text(rng):
    letters = rng.choice(["abc ", "ab é", 'ab é€Ж\n"\\/東🦊\x7f\x81\uffff\x01\x1f\b\ud7ff\u0800\U0010ffff'])
    return json.dumps("".join(rng.choices(letters, k=rng.choice([0, 2, 3, 6, 7, 40]))), ensure_ascii=rng.random() < 0.5)


def nested(rng, depth=0):
    if not depth and rng.random() < 0.03:
        levels = rng.randint(197, 201)
        return "[" * levels + "]" * levels
    gap, count = rng.choice(["", "", "", " ", "\n  "]), rng.randrange(4)
    makers = [text, text, number, lambda rng: rng.choice(ODDITIES), lambda rng: nested(rng, depth + 1)]
    items = [rng.choice(makers[: 5 if depth < 3 else 4])(rng) for _ in range(count)]
    if rng.random() < 0.5:
        return f"[{gap}{f'{gap},{gap}'.join(items)}{gap}]"
    keys = [rng.choice(NESTED_KEYS) if rng.random() < 0.3 else text(rng) for _ in items]
    return "{" + gap + f"{gap},{gap}".join(f"{k}{gap}:{gap}{v}" for k, v in zip(keys, items, strict=True)) + gap + "}"


def guid(rng):
    dashed = "-".join(rng.randbytes(size).hex() for size in (4, 2, 2, 2, 6))
    form = rng.choice(["%s", "%s", "%s", "{%s}", "(%s)", "{%s)", " %s"])
    return json.dumps(form % rng.choice([dashed, dashed.upper(), dashed.replace("-", "")]))


def binary(rng, column):
    data = rng.randbytes(rng.randrange(7))
    if rng.random() < (0.9 if column.rules.binary_format == "hex" else 0.05):
        return json.dumps(rng.choice(["", "0x", "0X", "\\x"]) + rng.choice([data.hex(), data.hex().upper()]))
    return json.dumps(base64.b64encode(data).decode()).replace("+", "\\u002B")


def value(rng, column):
    family = column.type.family
    if rng.random() < 0.1:
        return rng.choice([*ODDITIES, number(rng), moment(rng, "date"), *[nested(rng)] * 5])
    if family in ("integer", "decimal", "float") or column.type.is_number_as_text:
        return number(rng)
    if family == "bit":
        return rng.choice(["true", "false", "0", "1", *map(json.dumps, FLAGS)])
    if family == "uuid":
        return guid(rng)
    if family == "binary":
        return binary(rng, column)
    if column.type.name == "xml" and rng.random() < 0.9:
        return json.dumps("".join(rng.choices(XML[: rng.choice([5] * 9 + [len(XML)])], k=rng.randrange(4))))
    if family in ("text", "other"):
        return nested(rng) if rng.random() < 0.3 else text(rng)
    return moment(rng, family)


class Picky:
    """A validator that refuses the values whose text has a length that three divides."""

    def start(self, kind):
        def validate(array):
            refused = [one.is_valid and len(str(one.as_py())) % 3 == 0 for one in array]
            kept = array.take(pa.array([None if bad else row for row, bad in enumerate(refused)], pa.int64()))
            return kept, {row: "the server says no" for row, bad in enumerate(refused) if bad}

        return validate


def rules(rng, family):
    chosen = ColumnRules(rng.choice([None] * 9 + ["%Y-%d-%m"]), rng.random() < 0.2, rng.random() < 0.2)
    if family == "binary":
        chosen = replace(chosen, binary_format=rng.choice([None, "hex", "base64"]))
    if rng.random() < 0.3:
        markers = rng.choice([None, rng.sample(MARKERS, 2)])
        chosen = replace(chosen, null_if=markers, trim=rng.random() < 0.5, remove_nul=rng.random() < 0.5)
    return replace(chosen, ignore=rng.random() < 0.05)


def case(rng):
    columns = [
        replace(
            column,
            type=replace(column.type, validator=Picky() if rng.random() < 0.05 else None),
            nullable=rng.random() < 0.8,
            default=rng.choice([None, "0"]),
            code_page=rng.choice([1252, 1251, 932, 65001]),
            rules=rules(rng, column.type.family),
        )
        for column in rng.sample(TYPES, rng.randint(1, 3))
    ]
    gap, records = rng.choice(["", "", " ", "\r\n\t"]), []
    for _ in range(rng.randint(1, 25)):
        pairs = [(column.name, value(rng, column)) for column in columns if rng.random() < 0.95]
        if rng.random() < 0.15:
            key = rng.choice(["extra", "\\u0063" + columns[0].name[1:], columns[0].name.upper(), "\\ud83e", ""])
            pairs.insert(rng.randint(0, len(pairs)), (key, rng.choice([text, number, nested])(rng)))
        if rng.random() < 0.2:
            rng.shuffle(pairs)
        records.append("{" + gap + f",{gap}".join(f'"{key}"{gap}:{gap}{one}' for key, one in pairs) + gap + "}")
    data = bytearray(f"{gap},{gap}".join(records).encode())
    for _ in range(rng.choice([0, 0, 1, 1, 3])):
        place = rng.randrange(len(data) + 1)
        data[place : place + rng.choice([0, 1, 1, 1, 4, len(data)])] = rng.choice(MUTATIONS)
    return columns, bytes(data)


def outcome(decoder, columns, data):
    tally = Tally()
    try:
        table = pa.Table.from_batches(list(decoder(columns).decode(data, 0, tally)), batch_schema(columns))
    except Malformed as error:
        return error.index, error.reason
    table.validate(full=True)
    tally.refusals.sort(key=lambda refusal: refusal.index)
    return repr(table.to_pydict()), tally  # repr tells 0.0 from -0.0


def compare_scans(rng, data):
    """The reader's helpers are given the records, and then noise that is thick with what they look for."""
    for text in (data, bytes(rng.choices(b'\\\\\\""{}[]a \t\x0b\r\n', k=rng.randrange(200)))):
        assert _native.outline(text, 3) == brackets.outline(text, 3), text
        assert _native.join_lines(text) == b",\n".join(filter(None, map(bytes.strip, text.splitlines()))), text


def compare(seed):
    columns, data = (case if seed % 4 else date_case)(rng := random.Random(seed))
    compare_scans(rng, data)
    fast, slow = outcome(FastDecoder, columns, data), outcome(JsonDecoder, columns, data)
    assert fast == slow, f"seed {seed}\n{[str(c.type) for c in columns]}\n{data}\n{fast}\n{slow}"
    if seed % 10 == 1:  # The same again, as if the records were too large to hold as objects.
        with patch.multiple(dense, _MOST_VALUES=0, _RUN=rng.choice([0, 20]), _SHORT=rng.choice([1, 20])):
            for found in (outcome(decoder, columns, data) for decoder in (FastDecoder, JsonDecoder)):
                # Python's versions word some errors differently.
                assert found[0] == slow[0] if type(slow[0]) is int else found == slow, f"seed {seed}\n{found}\n{slow}"


if __name__ == "__main__":
    deadline, first = time.monotonic() + float(sys.argv[1]), random.randrange(10**12)
    seed = first
    while time.monotonic() < deadline:
        compare(seed := seed + 1)
    print(f"The lanes agreed on {seed - first:,} chunks, from seed {first + 1}.")
