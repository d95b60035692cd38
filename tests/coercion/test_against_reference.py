"""Coercion beside plain decimal, fractions and datetime arithmetic. Values go alone and in columns."""

import json
import random
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction
from math import floor

import pytest

from tests.decoding import verdicts


def agree(kind, texts, reference):
    expected = list(map(reference, texts))
    assert verdicts(kind, texts) == expected
    # A column with nothing doubtful in it takes a short cut.
    for size in (1, 3):
        for start in range(0, 150, size):
            assert verdicts(kind, texts[start : start + size]) == expected[start : start + size]


def number_text(rng):
    digits = lambda most: "".join(rng.choices("0123456789995", k=rng.randint(1, most)))  # noqa: E731
    text = rng.choice(["", "-"]) + str(int(digits(rng.choice([2, 6, 20, 40]))))
    if rng.random() < 0.7:
        text += "." + rng.choice([digits(3), digits(22), "0", "5", "4999999999999999999"])
    return text + (f"e{rng.randint(-8, 8)}" if rng.random() < 0.15 else "")


@pytest.mark.parametrize(("precision", "scale"), [(5, 2), (9, 0), (15, 4), (18, 4), (28, 14), (38, 0), (38, 38)])
def test_decimals(precision, scale):
    def reference(text):
        with localcontext(prec=200):
            value = Decimal(text).quantize(Decimal(10) ** -scale, ROUND_HALF_UP)
            return value if abs(value) < 10 ** (precision - scale) else "refused"

    rng = random.Random(precision + scale)
    agree(f"decimal({precision},{scale})", [number_text(rng) for _ in range(1500)], reference)


@pytest.mark.parametrize(
    ("kind", "low", "high"), [("tinyint", 0, 255), ("int", -(2**31), 2**31 - 1), ("bigint", -(2**63), 2**63 - 1)]
)
def test_integers(kind, low, high):
    def reference(text):
        value = Fraction(text)
        return int(value) if value.denominator == 1 and low <= value <= high else "refused"

    rng = random.Random(kind)
    edges = [f"{edge + step}{tail}" for edge in (low, high) for step in (-1, 0, 1) for tail in ("", ".0")]
    agree(kind, edges + [number_text(rng) for _ in range(1000)], reference)


def test_floats():
    rng = random.Random(1)
    agree("float", [number_text(rng) for _ in range(1000)], float)


@pytest.mark.parametrize("kind", ["datetime2(7)", "datetime2(3)", "datetime2(0)", "datetime", "smalldatetime"])
def test_dates_and_times(kind):
    def nearest(value, step):
        return floor(value / step + Fraction(1, 2)) * step

    def reference(text):
        clock, _, fraction = json.loads(text).partition(".")
        seconds = (datetime.fromisoformat(clock) - datetime.min) // timedelta(seconds=1) + Fraction(f"0.{fraction}0")
        first, last = date.min, date.max
        if kind.startswith("datetime2"):
            seconds = nearest(seconds, Fraction(1, 10 ** int(kind[-2])))
        else:
            seconds, first = nearest(nearest(seconds, Fraction(1, 300)), Fraction(1, 1000)), date(1753, 1, 1)
        if kind == "smalldatetime":
            seconds, first, last = nearest(seconds, 60), date(1900, 1, 1), date(2079, 6, 6)
        return seconds * 10**7 if first.toordinal() <= seconds // 86_400 + 1 <= last.toordinal() else "refused"

    rng = random.Random(kind)

    def moment():
        day = rng.choice([date.min, date.max, date(2079, 6, 6), date.fromordinal(rng.randint(600_000, 800_000))])
        clock = rng.choice(["23:59:59", "00:00:29", f"{rng.randrange(24):02}:{rng.randrange(60):02}:30"])
        fraction = "".join(rng.choices("0459999", k=rng.randint(0, 9)))
        return f'"{day}T{clock}{"." if fraction else ""}{fraction}"'

    agree(kind, [moment() for _ in range(1000)], reference)


@pytest.mark.parametrize(("kind", "codec", "unit"), [("varchar(4)", "cp1252", 1), ("nvarchar(4)", "utf-16-le", 2)])
def test_text(kind, codec, unit):
    def reference(text):
        value = json.loads(text)
        try:
            while len(value.encode(codec)) > 4 * unit and value.endswith(" "):
                value = value[:-1]
            return value if len(value.encode(codec)) <= 4 * unit else "refused"
        except UnicodeError:
            return "refused"

    rng = random.Random(kind)
    values = ["".join(rng.choices('aab  é€"\\東🦊', k=rng.randint(0, 6))) for _ in range(1000)]
    agree(kind, [json.dumps(value, ensure_ascii=rng.random() < 0.5) for value in values], reference)
