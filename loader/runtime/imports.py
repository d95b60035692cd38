"""Keeps down the time and the memory that a process spends on importing."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# The processes are the parallelism. Each library's own threads and arenas would only cost memory, and OpenBLAS's
# threads spin for 0.1 s. The libraries read these as they are imported.
SINGLE_THREADED = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}


@contextmanager
def starting() -> Iterator[None]:
    """Surrounds the imports that a process of ours starts with. The environment is put back, for users' commands."""
    before = {name: os.environ.get(name) for name in SINGLE_THREADED}
    os.environ.update(SINGLE_THREADED)
    gc.disable()  # Importing makes many objects and no garbage.
    try:
        yield
    finally:
        gc.freeze()  # Later collections skip them. In a fork, each would unshare their pages.
        gc.enable()
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class PandasOnRequest:
    """An import hook that hides pandas from pyarrow and DuckDB while they work for the loader.

    Both import it, if it is installed, only to ask whether a value is one of its own. That would cost each worker
    half a second and 50 MB. A user's code gets it as usual, and so does a pickle.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            frame: FrameType | None = sys._getframe(1)
            while frame and _module(frame).startswith(("importlib._", "_frozen_importlib", "pyarrow", "duckdb")):
                frame = frame.f_back
            if frame and _module(frame).startswith("loader.") and "pickle" not in frame.f_globals:
                raise ModuleNotFoundError("The loader does not need pandas.", name=name)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
