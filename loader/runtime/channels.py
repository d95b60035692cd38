"""The queues between stages: one socket for each pair of processes.

A socket with one writer fails at once when either end is killed, where a shared queue would hang on its lock.
A sender may have one message unanswered on each socket, which bounds the bytes in flight.
"""

import pickle
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from loader.contracts import Bytes

_SIZES = struct.Struct("<QQ")


class PeerGone(BaseException):
    """Not an Exception, so that it is never reported as a table's failure: the coordinator names the real cause."""


class Control:
    """A line to or from the coordinator."""

    def __init__(self, pipe: Any) -> None:
        self.pipe, self._lock = pipe, threading.Lock()

    def send(self, message: object) -> None:
        data = cloudpickle.dumps(message)
        try:
            with self._lock:
                self.pipe.send_bytes(data)
        except OSError:
            raise PeerGone from None

    def receive(self) -> Any:
        try:
            data = self.pipe.recv_bytes()
        except (EOFError, OSError):
            raise PeerGone from None
        return pickle.loads(data)


def _send(link: socket.socket, data: Bytes) -> None:
    try:
        link.sendall(data)
    except OSError:
        raise PeerGone from None


def _fill(link: socket.socket, buffer: Bytes) -> None:
    view = memoryview(buffer)
    while view:
        try:
            size = link.recv_into(view, 0, socket.MSG_WAITALL)
        except OSError:
            size = 0
        if not size:
            raise PeerGone
        view = view[size:]


class Outlet:
    """Sends each message to whichever peer has been free the longest."""

    def __init__(self, links: Sequence[socket.socket]) -> None:
        self._links = list(links)
        self._busy: set[socket.socket] = set()
        self._free: deque[socket.socket] = deque()
        self._known: set[tuple[int, object]] = set()
        self.waited = 0.0

    def use(self, peers: int) -> None:
        """Only the first few peers are ever started."""
        self._free.extend(self._links[len(self._busy) + len(self._free) : peers])

    def send(self, topic: object, introduction: object, header: object, payload: Bytes, to_first: bool = False) -> int:
        """Returns the peer's number. A peer is sent a topic's introduction only once."""
        start = time.perf_counter()
        while not self._free or (to_first and self._links[0] in self._busy):
            self._collect()
        self.waited += time.perf_counter() - start
        link = self._links[0] if to_first else self._free[0]
        self._free.remove(link)
        self._busy.add(link)
        peer = self._links.index(link)
        head = pickle.dumps((topic, None if (peer, topic) in self._known else introduction, header))
        self._known.add((peer, topic))
        _send(link, _SIZES.pack(len(head), len(payload)) + head)
        _send(link, payload)
        return peer

    def drain(self) -> None:
        start = time.perf_counter()
        while self._busy:
            self._collect()
        self.waited += time.perf_counter() - start

    def _collect(self) -> None:
        ready: list[Any] = wait(list(self._busy))
        for link in ready:
            _fill(link, bytearray(1))
            self._busy.remove(link)
            self._free.append(link)


def receive(link: socket.socket, room: bytearray | None = None) -> tuple[Any, Any, Any, Bytes]:
    """A message's topic, introduction, header and payload. Call `release` to be sent the next."""
    _fill(link, sizes := bytearray(_SIZES.size))
    head_size, size = _SIZES.unpack(sizes)
    head, payload = bytearray(head_size), memoryview(room)[:size] if room and size <= len(room) else bytearray(size)
    _fill(link, head)
    _fill(link, payload)
    topic, introduction, header = pickle.loads(head)
    return topic, introduction, header, payload


def release(link: socket.socket) -> None:
    _send(link, b"+")


class Inbox:
    """A queue between two threads, bounded in bytes."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._held = capacity, 0
        self._items: deque[tuple[Any, int]] = deque()
        self._changed = threading.Condition()

    def put(self, item: object, size: int = 0) -> None:
        """Returns once there is room for more."""
        with self._changed:
            self._items.append((item, size))
            self._held += size
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._held <= self._capacity)

    def get(self) -> Any:
        with self._changed:
            self._changed.wait_for(lambda: self._items)
            item, size = self._items.popleft()
            self._held -= size
            self._changed.notify_all()
            return item
