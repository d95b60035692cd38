"""How every worker process starts and ends."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import Any

from loader.errors import explain, redact, traceback_of
from loader.runtime.channels import Control, PeerGone, waits
from loader.runtime.imports import SINGLE_THREADED, PandasOnRequest
from loader.runtime.messages import Idle, Logged
from loader.runtime.streams import outlive_readers
from loader.support import ulimits

IDLE_SECONDS = 0.5
START_SECONDS = 5  # A first connection gets this much beyond `timeout`, since the driver must be loaded too.


def check_interval(timeout: float) -> float:
    """The seconds between checks of a connection. Several checks must fit in one timeout."""
    return min(2, timeout / 4)


def _guarded(function: Callable[..., None], *arguments: Any) -> None:
    try:
        function(*arguments)
    except PeerGone:
        pass  # If this process exited now, it could be mistaken for the one that died.
    except BaseException as error:
        # A user's function that calls sys.exit ends up here, and what it passed may be a masked value.
        failure = explain(error) if isinstance(error, Exception) else redact(explain(error))
        trace = traceback_of(failure) if logging.getLogger().isEnabledFor(logging.DEBUG) else ""
        print(f"A worker stopped with {failure}{trace}", file=sys.stderr, flush=True)
        os._exit(70)


def in_background(function: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=_guarded, args=(function, *arguments), daemon=True).start()


def _exit_with(parent: BaseProcess) -> None:
    parent.join()
    os._exit(1)


def _report_waits(control: Control) -> None:
    """Tells the coordinator while this worker waits for another. In a stall, the silent worker is the stuck one."""
    while True:
        time.sleep(IDLE_SECONDS)
        if (since := waits.since) is not None and time.monotonic() - since > IDLE_SECONDS / 2:
            control.send(Idle())


def _make_blocking(item: object) -> None:
    """A socket that is made after `socket.setdefaulttimeout` does not block, and ours must."""
    if isinstance(item, list | tuple):
        for inner in item:
            _make_blocking(inner)
    elif isinstance(item, socket.socket):
        item.setblocking(True)


class _Forwarder(logging.Handler):
    """Sends the log records of users' functions and plugins to the main process."""

    def __init__(self, control: Control) -> None:
        super().__init__()
        self._control = control

    def emit(self, record: logging.LogRecord) -> None:
        trace = traceback_of(error) if record.exc_info and (error := record.exc_info[1]) else None
        if trace and not record.name.startswith("loader.plugins."):
            trace = trace.without_messages()  # A function's exception may quote a value that Mask has yet to hide.
        place = record.pathname, record.lineno, record.funcName
        self._control.send(Logged(record.name, record.levelno, record.getMessage(), *place, trace, record.stack_info))


def main(role: str, level: int, pipe: Any, *arguments: Any) -> None:
    ulimits.spare_address_space()
    # Ctrl-C, and often SIGTERM, reach the whole process group, and the coordinator decides what they mean.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():  # The fork server does the same for the workers that it starts.
        in_background(_exit_with, parent)
    os.environ.update(SINGLE_THREADED)
    sys.meta_path.insert(0, PandasOnRequest())
    gc.set_threshold(200_000)  # Importing and parsing make many containers, and few cycles.
    outlive_readers()  # A user's function may print.
    _make_blocking(arguments)
    control = Control(pipe)
    if role in ("reader", "parser"):
        in_background(_report_waits, control)
    logging.basicConfig(level=level, handlers=[_Forwarder(control)], force=True)
    _guarded(lambda: import_module(f"loader.runtime.workers.{role}").run(control, *arguments))
    threading.Event().wait()
