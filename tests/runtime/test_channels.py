import io
import socket
from contextlib import ExitStack

import pytest

from loader.contracts import ReadLimits
from loader.runtime.channels import Inlet, Outlet
from loader.sources.blocks import blocks
from loader.support import shared_buffers, system

SIZE = 2**16


@pytest.fixture
def ends(monkeypatch):
    """A lending outlet, and its two peers."""
    monkeypatch.setattr(shared_buffers, "lender", None)
    with ExitStack() as stack:
        pairs = [list(map(stack.enter_context, socket.socketpair())) for _ in range(2)]
        outlet = Outlet([near for near, _ in pairs], lends=True)
        outlet.use(2, SIZE)
        yield outlet, [Inlet(far) for _, far in pairs]


def lines(text):
    def cut(data, end):
        return (at, at + 1) if (at := data.rfind(b"\n", 0, end)) >= 0 else None

    return (block for block, _ in blocks(io.BufferedReader(io.BytesIO(text)), ReadLimits(SIZE), cut))


@pytest.mark.skipif(not system.CAN_SHARE_MEMORY, reason="needs shared memory")
def test_a_block_is_not_copied_and_stays_whole_while_a_peer_holds_it(ends):
    outlet, inlets = ends
    text, held, received = b"\n".join(b"%d" % n * 9 for n in range(20_000)), [], []
    for block in lines(text):
        if len(held) == 2:  # By now the source has filled another buffer.
            inlet, payload = held.pop(0)
            received.append(bytes(payload))
            inlet.release()
        inlet = inlets[outlet.send("topic", None, None, block[1:])]
        payload = inlet.receive()[3]
        block[1] ^= 1
        assert payload[0] == block[1]
        block[1] ^= 1
        held.append((inlet, payload))
    received += [bytes(payload) for _, payload in held]
    assert len(received) > 10
    assert received == [bytes(block[1:]) for block in lines(text)]


@pytest.mark.skipif(not system.CAN_SHARE_MEMORY, reason="needs shared memory")
def test_more_sources_than_buffers_do_not_mix_and_each_gives_its_buffer_back(ends):
    texts = [b"\n".join([bytes([letter]) * 99] * 3000) for letter in b"abcde"]
    sources = list(map(lines, texts))
    rounds = [list(map(bytes, blocks)) for blocks in zip(*sources, strict=True)]
    assert [b"\n".join(parts) for parts in zip(*rounds, strict=True)] == texts
    assert all(shared_buffers.lender.take(SIZE) for _ in range(3))


@pytest.mark.parametrize("size", [0, 5, SIZE, SIZE + 1])
def test_any_other_payload_arrives(ends, size):
    outlet, inlets = ends
    peer = outlet.send("topic", "introduction", "header", b"x" * size)
    assert inlets[peer].receive() == ("topic", "introduction", "header", b"x" * size)
