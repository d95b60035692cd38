"""The limits that `ulimit` sets on each process, and how a run keeps within them. Windows has none."""

import os
import sys
from contextlib import suppress

from loader.errors import ConfigError

_MB = 2**20
# What a process maps beyond the memory that it uses. Both count its threads' stacks, and -v its libraries too.
_MAPPED = {"-v": 320 * _MB, "-d": 128 * _MB}
_LEAST_USABLE = 320 * _MB  # enough for a load into any target
_M_ARENA_MAX = -8  # from glibc's <malloc.h>


def _limit(name: str, hard: bool = False) -> int | None:
    if sys.platform != "win32":
        import resource

        if (found := resource.getrlimit(getattr(resource, name))[hard]) != resource.RLIM_INFINITY:
            return found
    return None


def most_open_files() -> int | None:
    """The hard limit, since `allow_open_files` can raise the soft one that far."""
    return _limit("RLIMIT_NOFILE", hard=True)


def allow_open_files(count: int) -> None:
    """Raises this process's soft limit on open files to `count`, if it is lower. The default on macOS is only 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft != resource.RLIM_INFINITY and soft < count:
            allowed = count if hard == resource.RLIM_INFINITY else min(count, hard)
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def _address_space() -> tuple[int, str] | None:
    """The tighter of the limits on what a process may map, with the flag that sets it. Only Linux enforces them."""
    limits = [(size, flag) for name, flag in (("RLIMIT_AS", "-v"), ("RLIMIT_DATA", "-d")) if (size := _limit(name))]
    return min(limits, key=lambda one: one[0] - _MAPPED[one[1]]) if limits and sys.platform == "linux" else None


def usable_memory() -> int | None:
    """The highest memory limit at which no process would run out of address space. Raises if there is too little."""
    if not (found := _address_space()):
        return None
    size, flag = found
    if size < (least := _MAPPED[flag] + _LEAST_USABLE):
        raise ConfigError(
            f"ulimit {flag} allows each process {size // _MB}M, which is too little. The least that works is "
            f"ulimit {flag} {least // 1024}. To bound the memory that a run uses, set --memory-limit."
        )
    return size - _MAPPED[flag]


def spare_address_space() -> None:
    """Where address space is limited, stops glibc from reserving 64 MB for each thread. Call it before any starts."""
    if _address_space() and "MALLOC_ARENA_MAX" not in os.environ:
        import ctypes

        with suppress(AttributeError):  # Other C libraries may lack the function.
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
