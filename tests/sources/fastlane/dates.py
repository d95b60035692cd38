"""Random date columns with their settings, and values for them, valid and not. differential.py compares the lanes."""

import json
import re
from dataclasses import replace
from datetime import date

from loader.catalog import ColumnRules
from loader.coercion.date_format import check_date_rules
from loader.coercion.date_names import MONTHS, WEEKDAYS
from loader.coercion.date_numbers import NAMED_FORMATS
from loader.errors import ConfigError
from tests.support import columns_of

KINDS = ["date", "date", "datetime", "smalldatetime", "datetime2(0)", "datetime2(3)", "datetime2(7)"]
KINDS += ["datetimeoffset(0)", "datetimeoffset(7)", "time(0)", "time(7)"]
COLUMNS = columns_of(", ".join(f"d{number} {kind}" for number, kind in enumerate(KINDS)))

# A template is a format, where ~ stands for a choice of gap. These are the spellings that need no date_format.
ISO_CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f"]
ISO_ZONES = ["", "", "%z", " %z"]
NAMED_DAYS = ["%d~%b~%Y", "%b~%d~%Y", "%Y~%b~%d", "%a, %d %b %Y", "%a %b %d %Y", "%a~%b %d, %Y", "%dth of %b %Y"]
NAMED_CLOCKS = [
    *ISO_CLOCKS,
    "%I:%M%p",
    "%I:%M:%S %p",
    "%I:%M:%S:%f%p",
    "%I.%M.%S.%f %p",
    "%I %p",
    "%I:%M p.m.",
    "%H.%M",
]
NAMED_ZONES = [*ISO_ZONES, " %Z", "%Z", " GMT%z", " GMT%z (Central European Time)"]
GAPS = ["", " ", " ", "-", "-", "/", ", ", ". ", ".", "  "]

DAYS = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%m/%d/%y",
    "%Y-%d-%m",
    "%F",
    "%Y%m%d",
    "%d%m%Y",
    "%y%m%d",
    "%m%d%y",
    "%Y%j",
]
DAYS += [
    "%y-%j",
    "%d-%b-%y",
    "%d%b%Y",
    "%B %d, %Y",
    "%a %e %b %Y",
    "%A, %d %B %y",
    "%Y",
    "%Y.%m",
    "%b %y",
    "%Y%m",
    "1%y%m%d",
]
DAYS += [
    "%Y年%m月%d日",
    "%d.%m.%Y г.",
    "%m.%d.%Y Г.",
    "%d/%m",
    "%G-W%V-%u",
    "%Y %j %m",
    "%d\\%m\\%Y",
    '%d"%m%%%Y',
    "%Y %d%m",
    "%Y %d %bT",
]
CLOCKS = [*NAMED_CLOCKS, "%H%M%S", "%H%M", "%I%M%p", "%H%M%S%f", "%H%M%S.%f", "%Hh%M", "%H", "%M:%S", "%T.%f000", "%r"]
PARTS = [f"%{field}" for field in "YymdjHIMSfpbBaAzZ"] + [*"  -/:.T0tK", "\u212a", "\t", "\u0663"]

YEARS = [0, 1, 99, 1752, 1753, 1899, 1900, 1949, 1950, 1968, 1969, 2000, 2068, 2079, 2100, 9999]
EDGE_DAYS = [(1, 1), (2, 28), (2, 29), (3, 1), (6, 6), (6, 7), (12, 31)]
# The last ones lie at or beside the half-way points of datetime's steps, and of a tick.
FRACTIONS = [
    "0",
    "5",
    "000",
    "997",
    "998",
    "999",
    "9999999",
    "99999995",
    "999999949",
    "00000001",
    "4999999",
    "001666666",
]
FRACTIONS += ["001666667", "0016666666666666666666", "0016666666666666666667", "00000005", "0" * 21 + "1"]
OFFSETS = ["Z", "z", "+00:00", "+0000", "+01", "-0530", "+05:45", "+14:00", "-1400"] * 3
OFFSETS += ["+1401", "-00:60", "+01:00:30", "+1"]
ZONES = ["UTC", "gmt", "UT", "Z", "CET", "MSK", "AEDT", "AMT", "AMST", "T", "UTCT", "ABCDET", "XYZ"]
# Where each kind of number begins, ends, or changes its meaning. The last four are for /Date()/ too.
EDGES = [0, 1, 59, 60, 61, 366, 1000, 100_366, 124_366, 123_366, 999_365, 10**6, 2_958_465, 10**7, 2**63, 10**20]
EDGES += [-62_135_596_800, 253_402_300_799, -6_847_804_800, 3_453_321_600]
EDGES += [-62_135_596_800_000, 253_402_300_799_999, -6_847_804_800_000, 10**16]
SENTINELS = ["0", "00000000", "99999999", "0000-00-00", "0000-00-00 00:00:00", "1900-01-01", "9999-12-31T23:59:59.990"]
SENTINELS += ["1900-01-01 12:00", "NULL", "", " ", "  /  /  ", "00:00:00", "é", "\t", "infinity", "-Infinity", "-1"]
BEYOND = ["10000-01-01", "0044-03-15 BC", "0000-12-30T00:00:00", "1e5", "45,366", "1,234.5", "+5", ".5", "5.", "NaN"]
MUTATIONS = [*'0123456789  -+/:.,TtZzAaPpMme()\\"\t\0\xa0\u0663\u017f', "", "", "", "00", "x" * 70, "0" * 75]


def digits(rng, most):
    return "".join(rng.choices("0012459999", k=rng.randint(1, most)))


def fields(rng):
    """The text of each field of one moment, which now and then does not exist."""
    year = rng.choice(YEARS) if rng.random() < 0.4 else rng.randint(1900, 2080)
    month, day = rng.choice([rng.choice(EDGE_DAYS), (rng.randint(1, 12), rng.randint(1, 31))])
    hour, minute, second = rng.choice(
        [(0, 0, 0), (0, 0, 0), (23, 59, 59), (23, 59, 29), (12, 0, 0), *[map(rng.randrange, (24, 60, 60))] * 3]
    )
    try:
        real = date(year, month, day)
    except ValueError:
        real = date(2024, 12, 31)
    numbers = {"m": month, "d": day, "e": day, "H": hour, "I": hour % 12 or 12, "M": minute, "S": second}
    if rng.random() < 0.1:
        numbers[rng.choice(list(numbers))] = rng.choice([0, 13, 24, 32, 60])
    padding = rng.choice(["02"] * 12 + ["", "", "", "2"])
    texts = {field: format(number, "02" if field in "MS" else padding) for field, number in numbers.items()}
    weekday = real.weekday() if rng.random() < 0.9 else rng.randrange(7)
    case = rng.choice([str.title, str.upper, str.lower])
    texts |= dict.fromkeys("bB", case(rng.choice([name for name, number in MONTHS.items() if number == month])))
    texts |= dict.fromkeys("aA", case(rng.choice([name for name, number in WEEKDAYS.items() if number == weekday])))
    texts |= {"Y": f"{year:04}", "y": f"{year % 100:02}", "p": case("am" if hour < 12 else "pm"), "%": "%"}
    texts |= {
        "f": rng.choice([rng.choice(FRACTIONS), digits(rng, 10)]),
        "z": rng.choice(OFFSETS),
        "Z": rng.choice(ZONES),
    }
    return texts | {field: real.strftime(f"%{field}") for field in "jGVu"}


def written(rng, template):
    texts = fields(rng)
    template = template.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").replace("%r", "%I:%M:%S %p")
    return re.sub("%(.)|~", lambda found: texts[found[1]] if found[1] else rng.choice(GAPS), template)


def whole_number(rng):
    if rng.random() < 0.4:
        return rng.choice(EDGES) + rng.choice([-1, 0, 0, 1])
    return rng.choice([1, 1, 1, -1]) * rng.randrange(rng.choice([2, 60_000, 200_000, 4 * 10**9, 4 * 10**12]))


def number(rng):
    fraction = rng.choice(
        ["0", "000", rng.choice(FRACTIONS), digits(rng, 20), repr(rng.randrange(86_400) / 86_400)[2:]]
    )
    fraction = rng.choice([fraction, fraction, "999999994", "999999995", "00000015625"])  # half a millisecond of a day
    whole = format(whole_number(rng), rng.choice(["", "", "", "06"]))
    return rng.choice([whole, whole + rng.choice("...,") + fraction])


def plain(rng, is_time):
    choice = rng.random()
    if is_time:
        return written(rng, rng.choice(ISO_CLOCKS))
    if choice < 0.2:
        offset = rng.choice(["", "", "+0100", "-0800", rng.choice(OFFSETS)])
        return f"/Date({whole_number(rng) * rng.choice([1, 1, 86_400_000])}{offset})/"
    if choice < 0.5:
        day, clock = (
            rng.choice(["%F", "%F", "%Y/%m/%d"]),
            rng.choice(["", *(rng.choice("TTt ") + c for c in ISO_CLOCKS)]),
        )
    elif choice < 0.6:
        day, clock = "%Y%m%d", rng.choice(["", "T%H%M", "T%H%M%S", "T%H%M%S.%f"])
    elif choice < 0.7:
        clock, zone = rng.choice(NAMED_CLOCKS), rng.choice(NAMED_ZONES)
        return written(
            rng, "%a %b %d " + rng.choice([f"{clock}{zone} %Y", f"{clock} %Y{zone}", f"{clock}{zone} %Y %z"])
        )
    else:
        time = (
            rng.choice([" ", " ", ", ", " at ", ":", "T", " - "]) + rng.choice(NAMED_CLOCKS) + rng.choice(NAMED_ZONES)
        )
        return written(rng, rng.choice(NAMED_DAYS) + rng.choice(["", time, time]))
    return written(rng, day + clock + rng.choice(ISO_ZONES))


def date_format(rng, is_time):
    choice = rng.random()
    if choice < 0.25:
        return rng.choice(["excel", *NAMED_FORMATS])
    if choice < 0.35:
        parts = rng.sample(PARTS, rng.randint(1, 4)) + ([] if is_time else rng.sample(["%Y", "%m", "%d"], 3))
        form = "".join(rng.sample(parts, len(parts)))
    elif is_time:
        form = rng.choice([""] * 8 + ["30/12/1899 ", "%F "]) + rng.choice(CLOCKS)
    else:
        time = rng.choice([" ", " ", "T", "", "-"]) + rng.choice(CLOCKS) + rng.choice([*ISO_ZONES, "", " %Z", "%z %Z"])
        form = rng.choice(DAYS) + rng.choice(["", time])
    try:
        check_date_rules(ColumnRules(form))
    except ConfigError:
        return date_format(rng, is_time)
    return form


def date_column(rng):
    column = rng.choice(COLUMNS)
    formats = [date_format(rng, column.type.family == "time") for _ in range(rng.choice([0, 0, 1, 1, 1, 2, 3]))]
    rules = ColumnRules(
        formats,
        null_if_out_of_range=rng.random() < 0.5,
        null_if=rng.sample(SENTINELS, 4) if rng.random() < 0.3 else None,
        trim=rng.random() < 0.2,
        remove_nul=rng.random() < 0.1,
        first_year=rng.choice([None, None, 100, 1950, 2000, 9900]),
    )
    return replace(column, nullable=rng.random() < 0.85, rules=rules)


def date_text(rng, column):
    """One value's text, as a cell of CSV would hold it."""
    choice, rules = rng.random(), column.rules
    if choice < (0.3 if rules.null_if else 0.05):
        text = rng.choice(rules.null_if or SENTINELS + BEYOND)
        if re.fullmatch(r"\d{4}-.{5}", text):
            text += rng.choice(["", "T00:00", " 00:00:00", "T00:00:00.000", "T00:00.0", " 12:00:00", "T00:00:00.001"])
        text += rng.choice(["", "", "", "", "0", "Z", "+00:00", "+0000", "+00"])
    elif choice < 0.85 and rules.date_formats:
        form = rng.choice(rules.date_formats)
        text = number(rng) if form in NAMED_FORMATS else written(rng, form)
        if text.isdigit() and rng.random() < 0.3:  # as a number would have it
            text = rng.choice([text, text.lstrip("0")]) + rng.choice(["", ".0", ".00"])
    else:
        text = plain(rng, column.type.family == "time")
    while rng.random() < 0.15:
        place = rng.randint(0, len(text))
        text = text[:place] + rng.choice(MUTATIONS) + text[place + rng.randrange(2) :]
    return " " * rng.randrange(3) + text + " " * rng.randrange(3) if rng.random() < 0.1 else text


def date_value(rng, column):
    text = date_text(rng, column)
    if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[0-9]+)?|NaN", text) and rng.random() < 0.6:
        return text
    quoted = json.dumps(text, ensure_ascii=rng.random() < 0.5)
    return quoted.replace("/", "\\/").replace("+", "\\u002B") if rng.random() < 0.3 else quoted


def date_case(rng):
    column = date_column(rng)
    return [column], ",".join(f'{{"{column.name}":{date_value(rng, column)}}}' for _ in range(30)).encode()
