"""Operating system calls that differ between Linux, Windows and macOS.

Where it can, a function takes the platform as an argument, so that it can be tested on any system.
"""

import os
import re
import signal
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from multiprocessing import connection, resource_tracker
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Every worker imports this module, and only the main process needs psutil or ctypes.
    from psutil import Process

CAN_SHARE_MEMORY = sys.platform == "linux" and hasattr(os, "memfd_create")

# Windows waits on 64 handles at most, and Python takes one of them to notice Ctrl-C.
_MOST_HANDLES = 63 if sys.platform == "win32" else sys.maxsize
_TURN_SECONDS = 0.002


@cache
def _libproc() -> Any:
    import ctypes

    return ctypes.CDLL("/usr/lib/libSystem.B.dylib", use_errno=True)


def _footprint(pid: int) -> int:
    """Returns the figure that macOS's Activity Monitor calls Memory, which leaves out shared libraries."""
    import ctypes

    # This is rusage_info_v0 from <sys/resource.h>: a 16-byte UUID, then ten counters. The eighth is ri_phys_footprint.
    usage = (ctypes.c_uint64 * (2 + 10))()
    if _libproc().proc_pid_rusage(pid, 0, ctypes.byref(usage)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(usage[2 + 7])


def resident_memory(process: "Process", platform: str = sys.platform) -> int:
    return _footprint(process.pid) if platform == "darwin" else process.memory_info().rss


def estimated_memory(process: "Process", platform: str = sys.platform) -> int:
    """Returns a quick estimate of a process's memory. Add `memory_correction` to get the accurate figure."""
    if platform != "linux":
        return resident_memory(process, platform)
    info: Any = process.memory_info()
    return int(info.rss - info.shared)


def memory_correction(process: "Process", platform: str = sys.platform) -> int:
    """Returns the accurate figure minus the estimate. It is slow to read (milliseconds), but it changes slowly."""
    if platform == "darwin":  # There psutil would call task_for_pid, which is refused or never returns.
        return 0
    full: Any = process.memory_full_info()
    return int(full.pss - (full.rss - full.shared) if platform == "linux" else full.uss - full.rss)


def resident_and_highest(process: "Process", platform: str = sys.platform) -> tuple[int, int]:
    """Returns a process's RSS, and the highest that it has been. Both are 0 where the system does not keep that."""
    if platform == "linux":
        status = Path(f"/proc/{process.pid}/status").read_bytes()
        sizes = dict(re.findall(rb"Vm(RSS|HWM):\s*(\d+)", status))
        return int(sizes.get(b"RSS", 0)) * 1024, int(sizes.get(b"HWM", 0)) * 1024
    info: Any = process.memory_info() if platform == "win32" else None
    return (info.rss, info.peak_wset) if info else (0, 0)


def memory_measure(platform: str = sys.platform) -> str:
    """Returns the name of the memory figure that is used on this system, such as PSS."""
    import psutil

    try:
        estimated_memory(process := psutil.Process(), platform)
    except (psutil.Error, OSError):
        return "nothing, since the system does not report it"
    try:
        memory_correction(process, platform)
    except (psutil.Error, OSError):
        return "private resident memory" if platform == "linux" else "RSS"
    return {"linux": "PSS", "darwin": "physical footprint"}.get(platform, "USS")


def descendants(pid: int, platform: str = sys.platform) -> set[int]:
    """Returns the ids of a process's children, and of theirs. On Linux, psutil would read every process's status."""
    import psutil

    with suppress(psutil.Error, OSError):
        lists = list(Path(f"/proc/{pid}/task").glob("*/children")) if platform == "linux" else []
        if not lists:
            return {child.pid for child in psutil.Process(pid).children(recursive=True)}
        children = {int(word) for file in lists for word in file.read_text().split()}
        return children.union(*map(descendants, children))
    return set()


def is_in_memory(folder: Path, platform: str = sys.platform) -> bool:
    """Whether a folder is on a file system that lives in memory, such as tmpfs.

    This is checked only on Linux. On Windows the check would visit every mapped drive, and hang on disconnected ones.
    """
    if platform != "linux":
        return False
    import psutil

    try:
        mounts = [m for m in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(m.mountpoint)]
    except OSError:
        return False
    return bool(mounts) and max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype in ("tmpfs", "ramfs")


def memory_file() -> int:
    """Creates a memfd and returns its descriptor. It leaves no file behind, and does not count against /dev/shm."""
    if sys.platform == "linux":
        return os.memfd_create("devdb-loader")
    raise NotImplementedError


def send_descriptor(sock: socket.socket, descriptor: int) -> None:
    if sys.platform == "win32":
        raise NotImplementedError
    socket.send_fds(sock, [b"+"], [descriptor])


def receive_descriptor(sock: socket.socket) -> int:
    """Raises ValueError if the sender has gone."""
    if sys.platform == "win32":
        raise NotImplementedError
    _, [descriptor], _, _ = socket.recv_fds(sock, 1, 1)
    return descriptor


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Returns two connected sockets. On Windows they use TCP, so Nagle's delay of small messages is turned off."""
    ends = socket.socketpair()
    for end in ends:
        if end.family in (socket.AF_INET, socket.AF_INET6):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return ends


def wait(handles: Sequence[Any], timeout: float | None = None, most: int = _MOST_HANDLES) -> list[Any]:
    """Waits on any number of sockets, pipes and process sentinels, and returns those that are ready.

    Ctrl-C ends a wait on Windows. The result is then empty, and the signal's handler decides what happens next.
    """
    try:
        if len(handles) <= most:
            return connection.wait(handles, timeout)
        return _wait_in_turns([handles[start : start + most] for start in range(0, len(handles), most)], timeout)
    except InterruptedError:
        return []


def _wait_in_turns(groups: list[Sequence[Any]], timeout: float | None) -> list[Any]:
    start = time.monotonic()
    while True:
        ready = [handle for group in groups for handle in connection.wait(group, 0)]
        if ready or (timeout is not None and time.monotonic() - start >= timeout):
            return ready
        connection.wait(groups[0], _TURN_SECONDS)


@contextmanager
def signals_blocked(for_multiprocessing: bool = False) -> Iterator[None]:
    """Blocks SIGINT and SIGTERM while a child process is started. It does nothing on Windows.

    The child inherits the signal mask, so Ctrl-C cannot reach it before it has set its own handlers.
    """
    with ExitStack() as restore:
        if sys.platform != "win32":
            if for_multiprocessing:
                resource_tracker.ensure_running()  # Starting it unblocks the signals, so it must start first.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def relative_path(path: Path | str, start: Path | str, paths: ModuleType = os.path) -> str:
    """Returns a relative path with forward slashes, or an absolute one if `path` is on another Windows drive."""
    try:
        found = paths.relpath(path, start)
    except ValueError:
        found = paths.abspath(path)
    return str(found.replace(paths.sep, "/"))


def absolute_url_advice(platform: str = sys.platform) -> str:
    """Returns the part of an error message that shows how to write the absolute path of a DuckDB file."""
    if platform == "win32":
        return "an absolute one starts with its drive, as in duckdb:///C:/data/dev.duckdb"
    return "an absolute one makes four slashes, as in duckdb:////data/dev.duckdb"
