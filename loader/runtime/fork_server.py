"""Starts workers by forking a copy of the command, so that none has to import the loader again.

The copy is made before the command opens a file, a connection or a thread, so a worker inherits none of them. Only the
command line can promise that. A program that calls the library spawns its workers, as does any system but Linux.
"""

import atexit
import gc
import io
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from typing import Any

# The "type: ignore" comments below are for mypy on Windows, which lacks those calls and never reaches them.
IS_SUPPORTED = sys.platform == "linux"
_MOST_DESCRIPTORS = 253  # Linux passes no more in one message.
_MESSAGE_BYTES = 2**17

running: "ForkServer | None" = None


class _Sender(pickle.Pickler):
    """Sockets and pipes travel beside the message, as descriptors."""

    def __init__(self, file: io.BytesIO, descriptors: list[int]) -> None:
        super().__init__(file)
        self._descriptors = descriptors

    def persistent_id(self, obj: Any) -> tuple[bool, int] | None:
        if not isinstance(obj, socket.socket | Connection):
            return None
        self._descriptors.append(obj.fileno())
        return isinstance(obj, socket.socket), len(self._descriptors) - 1


class _Receiver(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, descriptors: list[int]) -> None:
        super().__init__(file)
        self._descriptors = descriptors

    def persistent_load(self, pid: tuple[bool, int]) -> socket.socket | Connection:
        is_socket, number = pid
        return socket.socket(fileno=self._descriptors[number]) if is_socket else Connection(self._descriptors[number])


class ForkedProcess:
    """Has those members of a multiprocessing.Process that the worker pool uses."""

    def __init__(self, server: "ForkServer", pid: int, sentinel: int) -> None:
        self._server, self.pid, self.sentinel = server, pid, sentinel
        self.exitcode: int | None = None

    def kill(self) -> None:
        if not wait([self.sentinel], 0):  # The id of a process that has ended may be another's by now.
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)  # type: ignore[attr-defined, unused-ignore]

    def join(self, timeout: float | None = None) -> None:
        if self.exitcode is None and wait([self.sentinel], timeout):
            self.exitcode = self._server.ask(b"%d" % self.pid)

    def close(self) -> None:
        os.close(self.sentinel)


class ForkServer:
    def __init__(self, pid: int, requests: socket.socket) -> None:
        self.pid, self._requests = pid, requests
        self._asking = threading.Lock()

    def ask(self, message: bytes, descriptors: Sequence[int] = ()) -> int | None:
        """Returns None if the server has gone."""
        with self._asking, suppress(OSError, ValueError):
            try:
                socket.send_fds(self._requests, [message], descriptors)  # type: ignore[attr-defined, unused-ignore]
                return int(self._requests.recv(32))
            except BaseException:  # An answer that was left unread would be taken for the next one.
                self._requests.close()
                raise
        return None

    def preload(self, modules: Sequence[str]) -> None:
        """Has the server import the modules, so that the workers that are started from now on share them."""
        for module in modules:
            self.ask(module.encode())

    def fork(self, function: Callable[..., None], arguments: Sequence[Any]) -> ForkedProcess | None:
        """Calls the function in a new process. Returns None if it cannot, and the caller must then spawn one."""
        sentinel, held = os.pipe()  # The new process holds one end for as long as it lives.
        message, descriptors = io.BytesIO(), [held]
        _Sender(message, descriptors).dump((sys.path, function, arguments))
        fits = len(descriptors) <= _MOST_DESCRIPTORS and message.tell() <= _MESSAGE_BYTES
        pid = self.ask(message.getvalue(), descriptors) if fits else None
        os.close(held)
        if not pid:
            os.close(sentinel)
            return None
        return ForkedProcess(self, pid, sentinel)

    def close(self) -> None:
        """Waiting for the server lets `time` count the workers' CPU."""
        self._requests.close()
        os.waitpid(self.pid, 0)


def start(preload: Sequence[str] = ()) -> None:
    """The modules in `preload` are imported once, for all the workers."""
    global running
    # A thread that was started by a debugger or a profiler may hold a lock, which no copy could ever release.
    if sys.platform == "linux" and threading.active_count() == 1:
        for module in preload:
            import_module(module)
        gc.freeze()  # A collection would write to every object, and so unshare its page.
        with suppress(OSError):
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            lifeline, held = os.pipe()  # The command holds one end for as long as it lives.
            if not (pid := os.fork()):
                try:
                    ours.close()
                    os.close(held)
                    _serve(theirs, lifeline)
                finally:
                    os._exit(0)
            theirs.close()
            os.close(lifeline)
            atexit.register((running := ForkServer(pid, ours)).close)


def _serve(requests: socket.socket, lifeline: int) -> None:
    """A request with descriptors starts a process. One without names a module, or a process that has ended."""
    for number in (signal.SIGINT, signal.SIGTERM):  # They reach the whole process group, and are for the command.
        signal.signal(number, signal.SIG_IGN)
    # If SIGCHLD were ignored, no exit code would be kept.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # type: ignore[attr-defined, unused-ignore]
    while (request := socket.recv_fds(requests, _MESSAGE_BYTES, _MOST_DESCRIPTORS))[0]:  # type: ignore[attr-defined, unused-ignore]
        message, descriptors, *_ = request
        if not (descriptors or message.isdigit()):
            with suppress(Exception):  # The worker's own import fails in the same way, and it explains why.
                import_module(message.decode())
            gc.freeze()
            answer = 0
        elif not descriptors:
            answer = os.waitstatus_to_exitcode(os.waitpid(int(message), 0)[1])
        elif not (answer := os.fork()):  # type: ignore[attr-defined, unused-ignore]
            requests.close()
            _run(message, descriptors, lifeline)
            return
        for descriptor in descriptors:
            os.close(descriptor)
        requests.send(b"%d" % answer)


def _run(message: bytes, descriptors: list[int], lifeline: int) -> None:
    def exit_with_command() -> None:
        wait([lifeline])
        os._exit(1)

    threading.Thread(target=exit_with_command, daemon=True).start()
    gc.enable()  # The command may have been importing when the server was forked.
    sys.stdin = io.StringIO()  # As in a spawned worker, a user's function cannot wait for input.
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    sys.path[:], function, arguments = _Receiver(io.BytesIO(message), descriptors).load()
    function(*arguments)
