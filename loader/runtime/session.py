"""The session process: holds a target's lock, and makes the calls that the coordinator sends.

It is a process so that a call which never returns can be ended.
"""

import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from loader.contracts import Destination, RunContext, Session
from loader.errors import LoaderError, explain
from loader.runtime import writer
from loader.runtime.channels import Control
from loader.runtime.messages import Call, Reply
from loader.runtime.worker import in_background


def _beat(control: Control, session: Session, timeout: float) -> None:
    """A long statement and a frozen server look alike, except that the first leaves other connections working."""
    while True:
        time.sleep(timeout / 4)
        with suppress(LoaderError):
            session.ping()
            control.send(None)


def run(control: Control, writer_pipe: object, parsers: Sequence[socket.socket]) -> None:
    destination: Destination
    context: RunContext
    destination, context = control.receive()
    try:
        session = destination.open(context)
    except Exception as error:
        control.send(Reply(error=explain(error)))
        return
    control.send(Reply())
    in_background(_beat, control, session, context.timeout)
    turn = threading.Lock()
    if destination.embedded:
        in_background(writer.run, Control(writer_pipe), parsers, session, turn)
    while True:
        call: Call = control.receive()
        with turn:
            reply, start = Reply(), time.perf_counter()
            try:
                reply.value = getattr(session, call.method)(*call.arguments)
            except Exception as error:
                reply.error = explain(error)
            reply.seconds = time.perf_counter() - start
            control.send(reply)
