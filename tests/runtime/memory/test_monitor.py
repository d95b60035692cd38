"""The peak that is reported is the true one, whenever it came."""

import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from loader.contracts import MB
from loader.runtime.memory import monitor
from loader.runtime.memory.monitor import MemoryMonitor
from loader.runtime.memory.outside import OutsidePeak
from loader.support import system

WORKER = -1


@pytest.fixture
def processes(monkeypatch):
    """Each has its RSS, its high-water mark, and how much of the RSS is not its own share."""
    sizes = {pid: SimpleNamespace(now=50, highest=50, shared=0) for pid in (os.getpid(), WORKER)}
    monkeypatch.setattr(monitor, "_HELPER", 0)
    monkeypatch.setattr(psutil, "Process", sizes.get)
    monkeypatch.setattr(system, "estimated_memory", lambda one: one.now * MB)
    monkeypatch.setattr(system, "memory_correction", lambda one: -one.shared * MB)
    monkeypatch.setattr(system, "resident_and_highest", lambda one: (one.now * MB, one.highest * MB))
    return sizes.values()


@pytest.mark.parametrize(("owns_process", "peak"), [(True, 300), (False, 24 + 50)])
def test_a_spike_before_the_workers_began_counts_alone_and_only_if_it_is_ours(processes, owns_process, peak):
    own, _ = processes
    own.highest = 300
    (watching := MemoryMonitor(2**40, None, owns_process)).measure([WORKER])
    assert watching.peak == peak * MB


def test_a_spike_between_readings_counts_once(processes):
    own, worker = processes
    (watching := MemoryMonitor(2**40, None, True)).measure([WORKER])
    worker.highest = 200
    watching.measure([WORKER], exactly=False)
    assert watching.peak == 250 * MB
    own.now = own.highest = 100
    watching.measure([WORKER], exactly=False)
    assert watching.peak == 250 * MB


def test_the_pages_that_a_new_fork_shares_are_never_counted_twice(processes):
    own, worker = processes
    watching = MemoryMonitor(2**40, None, True)
    own.shared = worker.shared = 25
    watching.measure([WORKER], exactly=False)
    assert watching.peak == 50 * MB


def test_a_program_that_is_started_around_a_run_counts():
    program = "import sys; held = b'x' * 80 * 2**20; print(flush=True); sys.stdin.read()"
    with OutsidePeak(owns_process=False) as outside:
        child = subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        child.stdout.readline()
    child.communicate()
    assert outside.peak > 80 * MB


def test_libraries_that_are_mapped_between_exact_readings_count(processes, monkeypatch):
    _, worker = processes
    (watching := MemoryMonitor(2**40, None, True)).measure([WORKER])
    monkeypatch.setattr(system, "estimated_memory", lambda one: 50 * MB)  # It leaves out mapped files.
    worker.now, worker.highest, worker.shared = 70, 70, -20
    watching.measure([WORKER], exactly=False)
    assert watching.peak == 120 * MB


def test_a_file_that_is_mapped_again_and_again_is_measured_exactly_once(processes, monkeypatch):
    (_, worker), exact = processes, []
    monkeypatch.setattr(system, "estimated_memory", lambda one: 50 * MB)
    (watching := MemoryMonitor(2**40, None, True)).measure([WORKER])
    monkeypatch.setattr(system, "memory_correction", lambda one: exact.append(one is worker) or 0)
    for worker.now in (70, 50, 70, 50):
        watching.measure([WORKER], exactly=False)
    assert sum(exact) == 1
