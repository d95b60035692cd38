"""The reader process: decompresses one source at a time, and deals its chunks to the parsers."""

import pickle
import socket
import time
from collections.abc import Sequence

from loader.contracts import Malformed
from loader.errors import explain
from loader.runtime.channels import Control, Outlet
from loader.runtime.messages import Abandon, Read, ReadEnded


def run(control: Control, parsers: Sequence[socket.socket]) -> None:
    outlet = Outlet(parsers)
    while True:
        if isinstance(order := control.receive(), Read):
            control.send(_read(order, control, outlet))


def _read(order: Read, control: Control, outlet: Outlet) -> ReadEnded:
    ended, start = ReadEnded(order.job), time.perf_counter() - outlet.waited
    outlet.use(order.parsers)
    try:
        for chunk in pickle.loads(order.source).chunks(order.limits):
            outlet.send(order.job, order.work, (ended.chunks, chunk.progress, chunk.format), chunk.data)
            ended.chunks += 1
            if control.pipe.poll() and control.receive() == Abandon(order.job):
                break
    except Malformed as error:
        ended.error = error
    except Exception as error:
        ended.error = explain(error)
    ended.seconds = time.perf_counter() - outlet.waited - start
    return ended
