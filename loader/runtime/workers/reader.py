"""The reader process: decompresses one source at a time, and shares its chunks among the parsers."""

import pickle
import socket
import time
from collections.abc import Sequence

from loader.contracts import Fingerprinted, Malformed, Source, Watched, joined, watching
from loader.errors import explain
from loader.runtime.channels import Control, Outlet, waits
from loader.runtime.messages import Abandon, Read, ReadEnded, Throttle


def _fingerprint(source: Source) -> str:
    return source.fingerprint() if isinstance(source, Fingerprinted) else ""


class _Reader:
    def __init__(self, control: Control, outlet: Outlet) -> None:
        self._control, self._outlet = control, outlet
        self._throttled = False
        self._alone = False  # A very large chunk is parsed while no other is, to bound memory.
        self._progress = 0  # through all of the job's sources

    def next_order(self) -> object:
        order = self._control.receive()
        if isinstance(order, Throttle):
            self._throttled = order.throttled
        return order

    def read(self, order: Read) -> ReadEnded:
        ended, start = ReadEnded(order.job), time.perf_counter() - self._outlet.waited
        waits.end()
        try:
            fingerprints, self._progress = [], 0
            for ended.part, source in enumerate(pickle.loads(order.sources)):
                # A file hashes its bytes as they pass, so it is asked afterwards. Only watching makes that safe: a
                # fingerprint that is newer than the rows would hide a change from the next run.
                earlier = None if isinstance(source, Watched) else _fingerprint(source)
                with watching(source):
                    if not self._send_chunks(source, order, ended):
                        break
                    fingerprints.append(_fingerprint(source) if earlier is None else earlier)
            ended.fingerprint = joined(fingerprints)
        except Exception as error:
            ended.error = error if isinstance(error, Malformed) else explain(error)
        waits.begin()
        ended.seconds = time.perf_counter() - self._outlet.waited - start
        return ended

    def _send_chunks(self, source: Source, order: Read, ended: ReadEnded) -> bool:
        """Returns False if the job was abandoned."""
        outlet, done = self._outlet, self._progress
        outlet.use(order.parsers, order.limits.chunk_bytes)
        for chunk in source.chunks(order.limits):
            follows_lone, self._alone = self._alone, len(chunk.data) > order.lone_bytes
            if self._throttled or self._alone or follows_lone:
                outlet.drain()
            self._progress = done + chunk.progress
            header = ended.chunks, self._progress, chunk.format, ended.part
            outlet.send(order.job, order.work, header, chunk.data, to_first=order.ordered)
            ended.chunks += 1
            if self._control.pipe.poll() and self.next_order() == Abandon(order.job):
                return False
        return True


def run(control: Control, parsers: Sequence[socket.socket]) -> None:
    reader = _Reader(control, Outlet(parsers, lends=True))
    while True:
        if isinstance(order := reader.next_order(), Read):
            control.send(reader.read(order))
