"""Leaves rows of constants out of a batch's tokens. A script that seeds tables is little else, and they do nothing."""

import re
from collections import Counter
from collections.abc import Iterator

from loader.catalog.tsql.tokens import NUMBER, QUOTED, STRING, WORD, Token, tokenize

_CONSTANT = rf"(?:{STRING}|(?:[-+]\s*)?(?>{NUMBER})|NULL|DEFAULT)"
# SSMS writes dates and decimals as casts.
_TYPE = r"(?:(?:Small)?DateTime|DateTime2|DateTimeOffset|Date|Time|Decimal|Numeric)(?:\s*\([\d, ]+\))?"
_VALUE = rf"\s*(?:{_CONSTANT}|CAST\(\s*{_CONSTANT}\s+AS\s+{_TYPE}\s*\))\s*"
_ROW = rf"\({_VALUE}(?:,{_VALUE})*+\)"
_ROWS = re.compile(rf"\s*({_ROW}(?:\s*,\s*{_ROW})*+)[\s;]*", re.IGNORECASE)
_NAME = rf"(?>{QUOTED}|(?!INSERT\b|\d){WORD})"
# A name with a database in it is not matched, since it must be rewritten in every statement.
_HEAD = re.compile(
    rf"INSERT\s+(?:INTO\s+)?{_NAME}(?:\.{_NAME})?\s*(?:\(\s*{_NAME}(?:\s*,\s*{_NAME})*+\s*\)\s*)?VALUES\b",
    re.IGNORECASE,
)


def _after_repeats(text: str, start: int) -> tuple[int, int]:
    """Passes the INSERTs of constants that are each followed by another with the same words up to VALUES.

    Returns the position of the last in that series, and how many come before it.
    """
    count = 0
    if head := _HEAD.match(text, start):
        while (rows := _ROWS.match(text, start + len(head[0]))) and text.startswith(head[0], rows.end()):
            start, count = rows.end(), count + 1
    return start, count


def essential_tokens(text: str, origin: str, left_out: Counter[int]) -> Iterator[Token]:
    """Rows of constants become one empty row. Of a series of like INSERTs, only the first and the last stay.

    `left_out` gets the number of statements that were left out, by the position of the INSERT that they follow.
    """
    tokens, first, last = tokenize(text, origin), 0, 0  # where the current series begins, and its last statement
    while token := next(tokens, None):
        if token.keyword == "INSERT" and first < token.start < last:
            token = token._replace(start=last)
            tokens = tokenize(text, origin, last + len(token.text))
        elif token.keyword == "INSERT":
            first, (last, count) = token.start, _after_repeats(text, token.start)
            if count > 1:
                left_out[first] = count - 1
        yield token
        if token.keyword == "VALUES" and (rows := _ROWS.match(text, token.start + len(token.text))):
            yield Token("mark", "(", rows.start(1))
            yield Token("mark", ")", rows.end(1) - 1)
            tokens = tokenize(text, origin, rows.end(1))
