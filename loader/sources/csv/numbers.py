"""Numbers as CSV files spell them: with decimal commas, thousands separators, and the sign anywhere."""

import re

from loader.coercion.numbers import ungrouped
from loader.contracts.records import DECIMAL_COMMA, DOUBTFUL_POINT

_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. \xa0\u202f]\d{3})+(,\d+)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, '\xa0\u202f]\d{3})+(\.\d+)?"),
}
_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-|\u2212([\d.,]+)")


def sign_first(text: str) -> str:
    """Rewrites a negative number as accountants, SAP and typesetters spell it: (5), 5- or with U+2212."""
    if text[-1] in ")- " or not text.isascii():
        return "-" + "".join(found.groups("")) if (found := _NEGATIVE.fullmatch(text.strip())) else text
    return text


def plain_number(text: str, decimal: str | None, delimiter: str) -> str | None:
    """Returns a number's text with a decimal point and no thousands separators, or None if it is ambiguous."""
    text = text.strip()
    if not decimal:
        doubtful = _COULD_BE_THOUSANDS.fullmatch(text)
        if doubtful and (doubtful[1] == "," or delimiter == ";"):
            return None
        return text.replace(",", ".") if _WITH_COMMA.fullmatch(text) else ungrouped(text, blanks=True) or text
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal}]", "", text)
    elif len(text) > 4 and not text[1:].replace(decimal, "", 1).isdigit() and ungrouped(text, blanks=True):
        return ungrouped(text, decimal)
    return None if decimal == "," and "." in text else text.replace(decimal, ".")


def mark_of(text: str, number: str) -> str | None:
    """What a cell, which was read as this plain number, shows of its column's decimal mark."""
    if number == text:
        return DOUBTFUL_POINT if text[-4:-3] == "." and _COULD_BE_THOUSANDS.fullmatch(text) else None
    return DECIMAL_COMMA if ("." in number and text.rfind(",") > text.rfind(".")) or text.count(".") > 1 else None
