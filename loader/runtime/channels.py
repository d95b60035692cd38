"""The queues between stages: one socket for each pair of processes.

A socket with one writer fails at once when either end is killed, where a shared queue would hang on its lock.
A sender may have one message unanswered on each socket, which bounds the bytes in flight. On Linux the
payload itself goes through shared memory, which spares the kernel two copies.
"""

import mmap
import pickle
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from loader.contracts import Bytes
from loader.errors import Cancelled
from loader.runtime import pickling
from loader.support import shared_buffers, system
from loader.support.shared_buffers import SharedBuffers

# The sizes of a message's head and payload, and the payload's offset in the shared memory, or _IN_SOCKET.
_PREFIX, _IN_SOCKET = struct.Struct("<QQq"), -1


class PeerGone(BaseException):
    """The process at the other end has gone.

    It is not an Exception, so it is never reported as a table's error. The coordinator names the real cause.
    """


@contextmanager
def _peer_errors() -> Iterator[None]:
    try:
        yield
    except InterruptedError:  # On Windows, Ctrl-C can cut a message short, and the run cannot then go on.
        raise Cancelled("interrupted") from None
    except (EOFError, OSError):
        raise PeerGone from None


class _Waits:
    """Records since when this reader or parser has waited for another process. `since` is None while it works."""

    since: float | None = 0

    def begin(self) -> None:
        self.since = time.monotonic()

    def end(self) -> None:
        self.since = None


waits = _Waits()


class Control:
    """One end of the pipe that carries messages between the coordinator and a worker."""

    def __init__(self, pipe: Any) -> None:
        self.pipe, self._lock = pipe, threading.Lock()

    def send(self, message: object) -> None:
        data = pickling.dumps(message)
        with _peer_errors(), self._lock:
            self.pipe.send_bytes(data)

    def receive(self) -> Any:
        with _peer_errors():
            data = self.pipe.recv_bytes()
        return pickle.loads(data)


def _send(sock: socket.socket, data: Bytes) -> None:
    with _peer_errors():
        sock.sendall(data)


def _receive_into(sock: socket.socket, buffer: Bytes) -> None:
    view = memoryview(buffer)
    while view:
        with _peer_errors():
            size = sock.recv_into(view, 0, socket.MSG_WAITALL)
        if not size:
            raise PeerGone
        view = view[size:]


def _accept_memory(sock: socket.socket) -> memoryview:
    try:
        descriptor = system.receive_descriptor(sock)
    except (OSError, ValueError):
        raise PeerGone from None
    with open(descriptor, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0))


class Outlet:
    """Sends each message to whichever peer has been free the longest.

    It shares one buffer with each peer. If it `lends`, all see the same buffers, with one more for a source to fill.
    """

    def __init__(self, sockets: Sequence[socket.socket], lends: bool = False) -> None:
        self._sockets, self._lends = list(sockets), lends
        self._busy: set[socket.socket] = set()
        self._free: deque[socket.socket] = deque()
        self._known: set[tuple[int, object]] = set()
        self._shared: dict[socket.socket, SharedBuffers] = {}
        self._held: dict[socket.socket, mmap.mmap] = {}  # the buffer that each busy peer is reading
        self._offered: set[socket.socket] = set()
        self.waited = 0.0

    def use(self, peers: int, usual_bytes: int) -> None:
        """Says how many of the sockets have a process at the other end, and how large a payload usually is."""
        added = self._sockets[len(self._busy) + len(self._free) : peers]
        self._free.extend(added)
        if added and system.CAN_SHARE_MEMORY:
            if self._lends and not shared_buffers.lender:
                shared_buffers.lender = SharedBuffers(peers + 1, usual_bytes)
            for sock in added:
                self._shared[sock] = (self._lends and shared_buffers.lender) or SharedBuffers(1, usual_bytes)

    def send(self, topic: object, introduction: object, header: object, payload: Bytes, to_first: bool = False) -> int:
        """Returns the peer's number. A topic's introduction goes only with a peer's first message on it."""
        waits.begin()
        while not self._free or (to_first and self._sockets[0] in self._busy):
            self._collect()
        sock = self._sockets[0] if to_first else self._free[0]
        self._free.remove(sock)
        self._busy.add(sock)
        peer = self._sockets.index(sock)
        head = pickle.dumps((topic, None if (peer, topic) in self._known else introduction, header))
        self._known.add((peer, topic))
        data, offset = memoryview(payload).cast("B"), _IN_SOCKET
        if sock in self._shared and (place := self._shared[sock].share(data)):
            self._held[sock], offset = place
        _send(sock, _PREFIX.pack(len(head), len(data), offset) + head)
        if offset == _IN_SOCKET:
            _send(sock, data)
        elif sock not in self._offered:
            self._offered.add(sock)
            with _peer_errors():
                system.send_descriptor(sock, self._shared[sock].descriptor)
        waits.end()
        return peer

    def drain(self) -> None:
        waits.begin()
        while self._busy:
            self._collect()
        waits.end()

    def _collect(self) -> None:
        """Waits until at least one peer has released its message."""
        start = time.perf_counter()
        for sock in system.wait(list(self._busy)):
            _receive_into(sock, bytearray(1))
            self._busy.remove(sock)
            if sock in self._held:
                self._shared[sock].give_back(self._held.pop(sock))
            self._free.append(sock)
        self.waited += time.perf_counter() - start


class Inlet:
    """Receives the messages of one Outlet. It sends no more until `release` is called."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._shared: memoryview | None = None

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self) -> tuple[Any, Any, Any, Bytes]:
        """Returns a message's topic, introduction, header and payload. A memoryview is valid until `release`."""
        _receive_into(self._socket, prefix := bytearray(_PREFIX.size))
        head_size, size, offset = _PREFIX.unpack(prefix)
        _receive_into(self._socket, head := bytearray(head_size))
        payload: Bytes
        if offset == _IN_SOCKET:
            _receive_into(self._socket, payload := bytearray(size))
        else:
            self._shared = self._shared or _accept_memory(self._socket)
            payload = self._shared[offset : offset + size]
        waits.end()
        topic, introduction, header = pickle.loads(head)
        return topic, introduction, header, payload

    def release(self) -> None:
        waits.begin()
        _send(self._socket, b"+")


def keep_freed(size: int) -> None:
    """Freeing one large block raises glibc's thresholds, so that each later one does not fault in fresh pages."""
    bytes(size)


class Inbox:
    """A queue between two threads, bounded in bytes."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self._items: deque[tuple[Any, int]] = deque()
        self._changed = threading.Condition()

    def put(self, item: object, size: int = 0) -> None:
        """Returns once there is room for more."""
        with self._changed:
            self._items.append((item, size))
            self._used += size
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._used <= self._capacity)

    def get(self) -> Any:
        with self._changed:
            self._changed.wait_for(lambda: self._items)
            item, size = self._items.popleft()
            self._used -= size
            self._changed.notify_all()
            return item
