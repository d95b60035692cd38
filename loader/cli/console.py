"""The library's log, as lines for people."""

import logging
from collections.abc import Callable

from loader.reporting.text import safe


class _Handler(logging.Handler):
    def __init__(self, write: Callable[[str], None]) -> None:
        super().__init__()
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        self._write(level + safe(record.getMessage()))


def log_to(write: Callable[[str], None]) -> None:
    logging.basicConfig(level=logging.INFO, handlers=[_Handler(write)], force=True)
