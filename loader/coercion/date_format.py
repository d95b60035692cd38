"""Parses dates and times with the `strptime` codes of a column's `date_format`.

strptime itself will not do. It guesses at fields that are too short, fills in missing ones, ignores those that
disagree, stops at six digits of a second, and takes its names from the process's locale.
"""

import re
import time
from datetime import date, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

from loader.catalog import ColumnRules
from loader.coercion.date_names import MONTHS, UTC_NAMES, WEEKDAYS, ZONE_NAME, hour_of_day
from loader.coercion.date_numbers import NAMED_FORMATS
from loader.coercion.moment import Moment, clock_ticks, from_python
from loader.coercion.rule import Refused
from loader.errors import ConfigError, suggest

_SHORTHANDS = {"%c": "%a %b %d %H:%M:%S %Y", "%x": "%m/%d/%y", "%X": "%H:%M:%S"}
_SHORTHANDS |= {"%D": "%m/%d/%y", "%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%r": "%I:%M:%S %p"}
_SHORTHANDS |= {"%e": "%d", "%h": "%b", "%k": "%H", "%l": "%I", "%P": "%p"}
WIDTHS = {"Y": 4, "G": 4, "j": 3, "w": 1, "u": 1, "f": 6} | dict.fromkeys("ymdHIMSUWV", 2)
_NAMES = {"z": r"Z|[-+][\d:.]+", "p": "[AP]M", "Z": "|".join([ZONE_NAME, *map(re.escape, time.tzname)])}
_NAMES |= dict.fromkeys("bB", f"(?a:{'|'.join(MONTHS)})") | dict.fromkeys("aA", f"(?a:{'|'.join(WEEKDAYS)})")
_CLOCK_FIELDS = frozenset("HIMSfp")
_WEEKDAY_FIELDS = frozenset("wuaA")
_WHOLE_DATES = ("j", "m", "b", "B", "Uw", "Uu", "Ua", "UA", "Ww", "Wu", "Wa", "WA", "V")
USUAL_FIRST_YEAR = 1969  # as in POSIX
# A data frame turns a column of whole numbers into floats if one is missing. But 10.00 could be ten o'clock.
_WHOLE_FLOAT = re.compile(r"(\d+)\.0|(\d{5,})\.0+")


class Run(NamedTuple):
    """A series of numeric fields with no separator, such as %Y%m%d. It is split by the fields' widths."""

    fields: str
    least: int  # digits
    most: int

    @property
    def pads_day(self) -> bool:
        """Whether a blank may stand for the day's first digit."""
        return "d" in self.fields and not self.fields.endswith("f")


class DateFormat:
    """`parts` is the parsed format: runs, and tokens for the rest. The compiled lane works from it too."""

    def __init__(self, text: str) -> None:
        self.text = text
        tokens = _tokens(text)
        self.fields = set(_fields(tokens))
        self.parts: list[Run | str] = []
        self._runs: list[str] = []
        patterns = []
        for numeric, group in groupby(tokens, lambda token: token[0] == "%" and token[1:] in WIDTHS):
            if numeric:
                self._runs.append("".join(token[1] for token in group))
                self.parts.append(run := _run(self._runs[-1], len(tokens)))
                patterns.append(f"(?P<run{len(self._runs) - 1}>{_digits(run)})")
            else:
                self.parts += (others := list(group))
                patterns += map(_pattern, others)
        self._shape = re.compile("".join(patterns), re.IGNORECASE)
        self.is_a_number = len(patterns) == len(self._runs) == 1
        self.takes_whole_float = self.is_a_number and "f" not in self.fields
        self.is_only_a_time = self.fields <= _CLOCK_FIELDS
        # A year alone, or a year and month, counts as its first day.
        self._calendar = self.fields - _CLOCK_FIELDS - set("zZ")
        has_rest = self._calendar <= set("Yy") or any(self._calendar >= set(fields) for fields in _WHOLE_DATES)
        self.has_whole_date = bool(self._calendar & set("YyG")) and has_rest

    def written(self, text: str) -> dict[str, str] | None:
        """Returns the text of each field, or None if the text does not have this format's shape."""
        if self.takes_whole_float and (whole := _WHOLE_FLOAT.fullmatch(text)):
            text = whole[1] or whole[2]
        if not (match := self._shape.fullmatch(text)):
            return None
        written = match.groupdict()
        for number, run in enumerate(self._runs):
            digits = written.pop(f"run{number}").replace(" ", "0")
            if not run.endswith("f"):
                digits = digits.zfill(sum(WIDTHS[field] for field in run))
            for field in run[:-1]:
                written[field], digits = digits[: WIDTHS[field]], digits[WIDTHS[field] :]
            written[run[-1]] = digits
        return written

    def read(self, text: str, first_year: int | None = None) -> Moment | None:
        """Returns None if the text is not in this format. Raises Refused if its parts contradict each other.

        A format that has no date gives a time on the first day of year 1.
        """
        if (written := self.written(text)) is None:
            return None
        numbers = {field: _value(field, written[field]) for field in self._calendar}
        hour = hour_of_day(int(written["I"]), written["p"]) if "I" in written else int(written.get("H", 0))
        if hour is None:
            return None
        try:
            day = _day(numbers, first_year or USUAL_FIRST_YEAR) if numbers else date.min
            zone = _zone(written["z"]) if "z" in written else None
            clock = hour, int(written.get("M", 0)), int(written.get("S", 0))
            moment = from_python(datetime(day.year, day.month, day.day, *clock, tzinfo=zone))
        except (ValueError, OverflowError):
            return None
        if int(written.get("H", hour)) != hour or any(_part(day, field) != n for field, n in numbers.items()):
            raise Refused(f"no such date or time under the column's date_format, {self.text}")
        ticks, rest = clock_ticks(None, None, None, written.get("f"))
        unknown = zone is None and written.get("Z", "UTC").upper() not in UTC_NAMES
        return Moment(moment.ticks + ticks, rest, moment.offset, moment.odd_offset or unknown)


def _tokens(text: str) -> list[str]:
    return re.findall(r"%.|\s+|.", re.sub("%.", lambda field: _SHORTHANDS.get(field[0], field[0]), text))


def _fields(tokens: list[str]) -> list[str]:
    return [token[1:] for token in tokens if token[0] == "%" and token != "%%"]


def _value(field: str, text: str) -> int:
    if field in "bB":
        return MONTHS[text.lower()]
    return WEEKDAYS[text.lower()] + 1 if field in "aA" else int(text)


def _part(day: date, field: str) -> int:
    """Returns what `_value` must give for this field, if the text means this day."""
    if field in "Yy":
        return day.year if field == "Y" else day.year % 100
    if field in "mbBd":
        return day.day if field == "d" else day.month
    return day.isoweekday() if field in "aAu" else int(day.strftime(f"%{field}"))


def _day(numbers: dict[str, int], first_year: int) -> date:
    """Finds the day from as few fields as it needs. The caller checks the others."""
    year = numbers.get("Y", first_year + (numbers["y"] - first_year) % 100 if "y" in numbers else 1904)
    if "j" in numbers:
        return date(year, 1, 1) + timedelta(numbers["j"] - 1)
    if weekdays := _WEEKDAY_FIELDS.intersection(numbers):
        weekday = numbers[min(weekdays)] % 7
        if "V" in numbers:
            return date.fromisocalendar(numbers["G"], numbers["V"], weekday or 7)
        if week := next((field for field in "UW" if field in numbers), None):
            return datetime.strptime(f"{year:04} {numbers[week]} {weekday}", f"%Y %{week} %w").date()
    return date(year, numbers.get("m", numbers.get("b", numbers.get("B", 1))), numbers.get("d", 1))


@lru_cache(256)
def _zone(text: str) -> tzinfo | None:
    return datetime.strptime(text.upper() + "00" * (len(text) == 3), "%z").tzinfo


def _run(fields: str, tokens: int) -> Run:
    """`tokens` is the number of tokens in the whole format."""
    width = sum(WIDTHS[field] for field in fields)
    if fields.endswith("f"):
        return Run(fields, width - 5, width + 3)
    if len(fields) == 1 and fields not in "YGy":
        return Run(fields, 1, width)
    if fields in ("HM", "HMS", "IM", "IMS"):
        # A time stored as a number has lost its leading zeros. In a longer format, only the hour may be short.
        return Run(fields, 1 if len(fields) == tokens else width - 1, width)
    return Run(fields, width, width)


def _digits(run: Run) -> str:
    if run.pads_day and len(run.fields) > 1:
        return "".join(r"[ \d]\d" if field == "d" else rf"\d{{{WIDTHS[field]}}}" for field in run.fields)
    return rf"{' ?' * run.pads_day}\d{{{run.least},{run.most}}}"


def _pattern(token: str) -> str:
    if token.isspace():
        return r"\s+"
    if token[0] != "%" or token[1:] in ("", "%"):
        return re.escape(token[0])
    return f"(?P<{token[1]}>{_NAMES[token[1]]})"


compiled = cache(DateFormat)


def check_date_rules(rules: ColumnRules) -> None:
    """Raises ConfigError for a `date_format` or `first_year` that could read no date."""
    if rules.first_year is not None and rules.first_year not in range(100, 9901):
        raise ConfigError(f"first_year must be a year such as 1950, and at most 9900, not {rules.first_year}.")
    example = f'Write it for strptime, such as "%d/%m/%Y %I:%M %p", or use one of {", ".join(NAMED_FORMATS)}.'
    for written in rules.date_formats:
        if not isinstance(written, str):
            raise ConfigError(f"date_format must be text, or a list of texts. {example}")
        if written in NAMED_FORMATS:
            continue
        listed = _fields(_tokens(written))
        fields = set(listed)
        if "%" not in written:
            raise ConfigError(f"date_format {written} has no % field. {example}{suggest(written, NAMED_FORMATS)}")
        if ("p" in fields) != ("I" in fields):
            raise ConfigError(f"date_format {written} has only one of %I and %p. {example}")
        if len(fields) < len(listed) or not fields <= {*WIDTHS, *_NAMES}:
            raise ConfigError(f"date_format {written} has an unknown or repeated field. {example}")
        if fields & set("GV") and not (fields >= set("GV") and fields & _WEEKDAY_FIELDS):
            raise ConfigError(f'date_format {written} has only part of an ISO week date, such as "%G-W%V-%u".')
