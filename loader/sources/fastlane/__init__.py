"""The optional compiled parser. It takes the records that it is sure of, and leaves the rest to the Python lane."""

import os
from importlib.util import find_spec


def lane() -> str:
    wanted = os.environ.get("LOADER_LANE", "").lower() != "python"
    return "compiled" if wanted and find_spec(f"{__name__}._native") else "python"
