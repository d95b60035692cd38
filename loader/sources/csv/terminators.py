"""Terminators that the csv module cannot take: a delimiter of several characters, and a line end of the user's own.

The text is translated into one that it can read, and the translation is undone in each cell.
"""

import re
from typing import NamedTuple

# Decoded text can never contain these.
_DELIMITER, _CR, _LF = "\ud801", "\ud802", "\ud803"


class Terminators(NamedTuple):
    delimiter: str | None = None
    line_end: str | None = None

    @property
    def mark(self) -> str | None:
        """The delimiter in translated text."""
        is_plain = self.delimiter is None or (len(self.delimiter) == 1 and self.delimiter.isascii())
        return self.delimiter if is_plain else _DELIMITER

    @property
    def are_plain(self) -> bool:
        return self.line_end is None and self.mark != _DELIMITER

    @property
    def line_ends(self) -> tuple[str, ...]:
        """The spellings of a line's end, longest first. As in BULK INSERT, a final \\n stands for \\r\\n too."""
        if self.line_end is None:
            return "\r\n", "\n", "\r"
        if self.line_end.endswith("\n") and not self.line_end.endswith("\r\n"):
            return self.line_end[:-1] + "\r\n", self.line_end
        return (self.line_end,)

    @property
    def may_precede_break(self) -> bool:
        """Whether the line end is no line break itself. One that follows it is then no part of a cell."""
        return self.line_end is not None and not self.line_end.endswith("\n")

    @property
    def overlaps_itself(self) -> bool:
        """Whether the line end can be found only from a row's start, as || in a|||b."""
        end = self.line_end or ""
        return any(end.startswith(end[start:]) for start in range(1, len(end)))

    @property
    def line_pattern(self) -> bytes:
        return f"(?:{'|'.join(map(re.escape, self.line_ends))})".encode()

    def lines(self, data: bytes) -> list[bytes]:
        """Splits untranslated text into lines that keep their ends."""
        if self.line_end is None:
            return data.splitlines(keepends=True)
        return re.findall(rb"(?s).*?%b%b|.+" % (self.line_pattern, rb"(?:\r?\n)?" * self.may_precede_break), data)

    def translated(self, text: str) -> str:
        if self.line_end is not None:
            text = _hidden(text)
            for end, plain in zip(self.line_ends, ("\r\n", "\n")[-len(self.line_ends) :], strict=True):
                text = text.replace(_hidden(end), plain)
            if self.may_precede_break:
                text = re.sub(f"\n(?:{_CR}?{_LF})", "\r\n", text)
        return text.replace(self.delimiter, _DELIMITER) if self.delimiter and self.mark == _DELIMITER else text

    def restored(self, cell: str) -> str:
        if self.line_end is not None and "\n" in cell:
            longer = self.line_ends[0] if self.line_end.endswith("\n") else self.line_end + "\n"
            cell = re.sub("\r?\n", lambda end: self.line_ends[-1] if end[0] == "\n" else longer, cell)
        if cell.isascii():
            return cell
        return cell.replace(_DELIMITER, self.delimiter or "").replace(_CR, "\r").replace(_LF, "\n")


def _hidden(text: str) -> str:
    return text.replace("\r", _CR).replace("\n", _LF)


def counted_rows(text: str, delimiter: str, width: int) -> list[list[str]]:
    """Splits translated text as BULK INSERT does: a row goes on, over any line breaks, until it has all its cells."""
    mark = re.escape(delimiter)
    row = rf"[^{mark}\r\n]*+{mark}(?:[^{mark}]*+{mark}){{{max(width - 2, 0)}}}[^\r\n]*+|[^\r\n]++"
    return [found.split(delimiter) for found in re.findall(row, text)]
