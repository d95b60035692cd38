"""Compiles a date or time column's settings into the program that temporal.h runs."""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import pairwise
from string import ascii_letters, digits

from loader.catalog import Column
from loader.coercion.date_format import USUAL_FIRST_YEAR, WIDTHS, DateFormat, Run, compiled
from loader.coercion.date_numbers import NAMED_FORMATS
from loader.coercion.remedies import NULLED, TRIMMED, Remedies
from loader.coercion.rule import OUT_OF_RANGE

# What the compiled parser counts besides rounding, in the order of their bits in column.h.
DATE_CHANGES = TRIMMED, NULLED, OUT_OF_RANGE

# These codes must match the enums in temporal.h and date_format.h.
_HAS_LISTS, _TRIMS, _NULL_IF_OUT_OF_RANGE = 1, 2, 4
_UNKNOWN, _STEPS = 0, 1
_NUMBERS = {"julian": 2, "excel": 3, "epoch_s": 4, "epoch_ms": 5}
_FIELDS = {"Y": 0, "y": 0, "m": 1, "d": 2, "j": 3, "H": 4, "I": 4, "M": 5, "S": 6}


class _Code(IntEnum):
    END = 0
    LITERAL = 1  # a byte, and the bit by which its other case differs
    DIGITS = 2  # a field, and its least and most digits
    BLANKS = 3
    PADDING = 4  # an optional blank, and the number of digits that it stands for
    SHORT_RUN = 5  # the least and most digits of a run that may lack leading zeros
    FRACTION = 6
    CENTURY = 7  # the hundreds of first_year, and the rest of it
    MONTH = 8
    WEEKDAY = 9
    HALF = 10
    OFFSET = 11
    ZONE = 12
    WHOLE_FLOAT = 13
    PAIR = 14  # a field of at most two digits, its least digits, and the separator after it or 0


_Step = tuple[int, ...]
_NAMED = {"%b": _Code.MONTH, "%B": _Code.MONTH, "%a": _Code.WEEKDAY, "%A": _Code.WEEKDAY}
_NAMED |= {"%p": _Code.HALF, "%z": _Code.OFFSET, "%Z": _Code.ZONE}
# The fields of each group say the same thing, and only Python checks that they agree.
_RIVALS = ("Yy", "mbBj", "dj", "aA", "HI")
_LONGEST_ITEM = 255


def date_program(column: Column) -> bytes:
    rules, is_time = column.rules, column.type.family == "time"
    # The compiled lane takes no text that is unprintable or this long for a date, so it need not know such markers.
    markers = [text.encode() for text in sorted(map(str, Remedies(column).markers)) if text and text.isprintable()]
    markers = [marker for marker in markers if len(marker) <= _LONGEST_ITEM]
    forms = [form for form in rules.date_formats if not is_time or form == "excel" or form not in NAMED_FORMATS]
    formats = [_format(form, is_time, rules.first_year or USUAL_FIRST_YEAR) for form in forms]
    settings = _HAS_LISTS * bool(markers or formats) | _TRIMS * bool(rules.trim)
    return bytes([settings | _NULL_IF_OUT_OF_RANGE * rules.null_if_out_of_range]) + _list(markers) + _list(formats)


def _list(items: Iterable[bytes]) -> bytes:
    return b"".join(bytes([len(item)]) + item for item in items) + b"\0"


def _format(text: str, is_time: bool, first_year: int) -> bytes:
    """An unknown format leaves to the Python lane every value that no earlier format reads."""
    if text in NAMED_FORMATS:
        return bytes([_NUMBERS.get(text, _UNKNOWN)])
    form = compiled(text)
    if (form.is_only_a_time if is_time else form.has_whole_date) and _is_simple(form):
        steps = b"".join(bytes(step).ljust(4, b"\0") for step in _fused(_steps(form, first_year)))
        if len(steps) < _LONGEST_ITEM:
            return bytes([_STEPS]) + steps
    return bytes([_UNKNOWN])


def _is_simple(form: DateFormat) -> bool:
    """Whether there is a step for each part, and the steps find a match wherever the format's pattern would."""
    if form.fields & set("GUVWuw") or any(len(form.fields.intersection(group)) > 1 for group in _RIVALS):
        return False
    for part in form.parts:
        if isinstance(part, Run):
            if "f" in part.fields[:-1]:
                return False
        # Beyond ASCII, a pattern knows more digits, and takes the Kelvin sign for a K.
        elif not part.isspace() and (not part.isprintable() or (not part.isascii() and re.match(r"(?i)[a-z\d]", part))):
            return False
    return not any(set(_greed(part)) & set(_starts(following)) for part, following in pairwise(form.parts))


def _greed(part: Run | str) -> str:
    """The characters that a part's step may take from the part after it."""
    if isinstance(part, Run):
        return digits if part.least < part.most else ""
    if part == "%z":
        return digits + ":."
    return ascii_letters if part in _NAMED and part != "%p" else " " * part.isspace()


def _starts(part: Run | str) -> str:
    """The characters that a part may need at its start. A day on its own can do without its blank."""
    if isinstance(part, Run):
        return digits + " " * (part.pads_day and part.fields[0] == "d" and len(part.fields) > 1)
    return ascii_letters + "+-" * (part in ("%z", "%Z")) if part in _NAMED else part[0]


def _steps(form: DateFormat, first_year: int) -> Iterator[_Step]:
    if form.takes_whole_float:
        yield (_Code.WHOLE_FLOAT,)
    for part in form.parts:
        if isinstance(part, Run):
            yield from _run_steps(part, first_year)
        elif part in _NAMED:
            yield (_NAMED[part],)
        elif part.isspace():
            yield (_Code.BLANKS,)
        elif part in ascii_letters:
            yield _Code.LITERAL, ord(part.lower()), 0x20
        else:
            yield from ((_Code.LITERAL, byte) for byte in part[0].encode())
    yield (_Code.END,)


def _run_steps(run: Run, first_year: int) -> Iterator[_Step]:
    is_alone = len(run.fields) == 1
    if not is_alone and run.least < run.most and "f" not in run.fields:
        yield _Code.SHORT_RUN, run.least, run.most
    for field in run.fields:
        if field == "d" and run.pads_day:
            yield _Code.PADDING, not is_alone
        if field == "f":
            yield (_Code.FRACTION,)
        else:
            yield _Code.DIGITS, _FIELDS[field], run.least if is_alone else WIDTHS[field], WIDTHS[field]
        if field == "y":
            yield _Code.CENTURY, *divmod(first_year, 100)


def _fused(steps: Iterable[_Step]) -> list[_Step]:
    """Makes one step of a short field and its separator, which is what most formats consist of."""
    fused: list[_Step] = [(_Code.END,)]
    is_whole = True  # whether no field so far may have lacked digits, which only DIGITS allows for
    for step in steps:
        is_whole &= step[0] != _Code.SHORT_RUN and step != (_Code.PADDING, True)
        if is_whole and step[0] == _Code.DIGITS and step[3] == 2:
            fused.append((_Code.PAIR, *step[1:3]))
        elif fused[-1][0] == _Code.PAIR and len(fused[-1]) == 3 and step[0] == _Code.LITERAL and chr(step[1]) in "-/.:":
            fused[-1] += (step[1],)
        else:
            fused.append(step)
    return fused[1:]
