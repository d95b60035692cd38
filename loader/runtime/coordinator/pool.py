"""Starts the worker processes, receives their messages, and kills them."""

import logging
import multiprocessing
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from loader.errors import WorkerError
from loader.runtime import fork_server
from loader.runtime.channels import Control, PeerGone
from loader.runtime.messages import Logged
from loader.runtime.workers.worker import main
from loader.support import system, ulimits

_SPAWN = multiprocessing.get_context("spawn")
_STARTING = threading.Lock()
_OTHER_FILES = 512  # Room for each worker's pipes, and for the files that the caller has open.


@dataclass(eq=False)
class Worker:
    role: str
    control: Control
    target: int = 0
    process: Any = None
    is_embedded: bool = False  # whether it is the session of an embedded database

    def send(self, message: object) -> None:
        with suppress(PeerGone):  # `WorkerPool.listen` will report its death.
            self.control.send(message)


@contextmanager
def _script_hidden() -> Iterator[None]:
    """Stops each child from running the user's program again. Cloudpickle sends what the workers need of it."""
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def _new_process(role: str, *arguments: Any) -> Any:
    if fork_server.running and (forked := fork_server.running.fork(main, (role, *arguments))):
        return forked
    process = _SPAWN.Process(target=main, args=(role, *arguments), name=f"loader {role}")
    try:
        with _STARTING, _script_hidden(), system.signals_blocked(for_multiprocessing=True):
            process.start()
    except BlockingIOError:
        raise WorkerError("the system allows no more processes. Raise ulimit -u, or lower --workers") from None
    return process


class WorkerPool:
    """It makes sockets for the most processes that a run could use, but starts each process only when asked for it."""

    def __init__(self, readers: int, parsers: int, writers: Sequence[int], embedded: Sequence[bool]) -> None:
        self._handles = ExitStack()
        self._workers: dict[tuple[str, int, int], Worker] = {}
        self._embedded = embedded
        ulimits.allow_open_files(2 * parsers * (readers + sum(writers)) + _OTHER_FILES)
        self._chunks = [[self._socket_pair() for _ in range(parsers)] for _ in range(readers)]
        self._batches = [[[self._socket_pair() for _ in range(parsers)] for _ in range(count)] for count in writers]

    def _socket_pair(self) -> list[socket.socket]:
        ends = [self._handles.enter_context(end) for end in system.socket_pair()]
        with suppress(OSError):  # With room for a whole message, the sender need not wait for the receiver.
            ends[0].setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
        return ends

    def _pipe(self) -> list[Any]:
        return [self._handles.enter_context(end) for end in _SPAWN.Pipe()]

    def reader(self, number: int) -> Worker:
        return self._start("reader", 0, number, [near for near, _ in self._chunks[number]])

    def parser(self, number: int) -> Worker:
        writers = [[pairs[number][0] for pairs in target] for target in self._batches]
        return self._start("parser", 0, number, [pairs[number][1] for pairs in self._chunks], writers)

    def writer(self, target: int, number: int) -> Worker:
        return self._start("writer", target, number, [far for _, far in self._batches[target][number]])

    def task(self) -> Worker:
        return self._start("task", 0, 0)

    def session(self, target: int) -> Worker:
        """An embedded database's session process is also its only writer, with a second pipe for that role."""
        if not self._embedded[target] or ("session", target, 0) in self._workers:
            return self._start("session", target, 0, None, [])
        near, far = self._pipe()
        worker = self._start("session", target, 0, far, [end for _, end in self._batches[target][0]])
        self._workers["writer", target, 0] = Worker("writer", Control(near), target, worker.process)
        return worker

    def _start(self, role: str, target: int, number: int, *arguments: Any) -> Worker:
        if (role, target, number) not in self._workers:
            near, far = self._pipe()
            level = logging.getLogger("loader").getEffectiveLevel()
            process = _new_process(role, level, far, *arguments)
            _close([far, *arguments])  # Our copies would keep these open after the worker's death.
            is_embedded = role == "session" and self._embedded[target]
            self._workers[role, target, number] = Worker(role, Control(near), target, process, is_embedded)
        return self._workers[role, target, number]

    def workers(self, *roles: str) -> list[Worker]:
        """The workers that have been started in these roles, or in any role if none is given."""
        return [worker for worker in list(self._workers.values()) if not roles or worker.role in roles]

    @property
    def pids(self) -> set[int]:
        return {worker.process.pid for worker in self._workers.values()}

    def listen(self, timeout: float) -> Iterator[tuple[Worker, Any]]:
        """Yields the messages that have come. Raises WorkerError for a dead worker, after its last message."""
        workers = self.workers()
        ready = system.wait([*(w.control.pipe for w in workers), *{w.process.sentinel for w in workers}], timeout)
        for worker in workers:
            if worker.control.pipe in ready:
                try:
                    message = worker.control.receive()
                except PeerGone:
                    raise self._died(worker) from None
                if isinstance(message, Logged):
                    _log(message)
                else:
                    yield worker, message
            elif worker.process.sentinel in ready and not system.wait([worker.control.pipe], 0):
                raise self._died(worker)

    def _died(self, worker: Worker) -> WorkerError:
        worker.process.join(1)
        code = worker.process.exitcode or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        cause = ". If the system ran out of memory, lower --memory-limit" if "SIGKILL" in how else ""
        return WorkerError(f"a {'writer' if worker.is_embedded else worker.role} process {how}{cause}")

    def close(self) -> None:
        """Kills the workers. That is safe, because a database rolls back whatever was not committed."""
        processes = {worker.process for worker in self._workers.values()}
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
            process.close()
        self._workers.clear()
        self._handles.close()


def _log(sent: Logged) -> None:
    """Logs a worker's record here, as if its function had run in this process."""
    logger, error = logging.getLogger(sent.name), sent.exception
    if logger.isEnabledFor(sent.level):
        exc_info = (type(error), error, None) if error else None
        record = logger.makeRecord(
            sent.name, sent.level, sent.file, sent.line, "%s", (sent.text,), exc_info, sent.function, sinfo=sent.stack
        )
        record.exc_text = error.text.rstrip() if error else None
        logger.handle(record)


def _close(item: Any) -> None:
    if isinstance(item, list):
        for inner in item:
            _close(inner)
    elif item is not None:
        item.close()
