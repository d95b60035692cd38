"""The compiled lane: an optional parser of JSON and CSV, written in C.

It converts the records that it is sure of. It leaves all others to the Python lane, in `sources/json/decode.py`.
"""

import logging
import os
from functools import cache
from importlib.util import find_spec

log = logging.getLogger("loader")


def _is_wanted() -> bool:
    return os.environ.get("LOADER_LANE", "").lower() != "python"


def lane() -> str:
    """Returns which JSON parser is in use: "compiled" or "python"."""
    return "compiled" if _is_wanted() and find_spec(f"{__name__}._native") else "python"


@cache
def warn_if_missing() -> None:
    """Warns once per process. Installing without a C compiler succeeds, and pip hides the build's own warning."""
    if _is_wanted() and lane() == "python":
        log.warning(
            "The compiled lane is not installed, so files load more slowly, with the same rows. Install the loader "
            "from a wheel, or again with a C compiler (on Windows, Microsoft's C++ Build Tools). "
            "LOADER_LANE=python hides this message."
        )
