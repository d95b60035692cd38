"""What differs between Linux, Windows and macOS. Another system's answers are passed in."""

import ctypes
import logging
import ntpath
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from multiprocessing import connection
from types import SimpleNamespace

import psutil
import pytest

from loader.contracts.settings import RunSettings
from loader.errors import Cancelled, ConfigError
from loader.runtime.channels import Control
from loader.runtime.coordinator.pool import WorkerPool
from loader.runtime.memory import budget, machine, sizing
from loader.runtime.memory.monitor import MemoryMonitor
from loader.sources import fastlane
from loader.support import system, ulimits
from tests.support import ROOT

MB = 2**20


def raising(error):
    def call(*arguments, **options):
        raise error

    return call


def forbidden(*arguments, **options):
    pytest.fail("this must not be called")


def test_macos_memory_is_the_footprint_and_psutil_is_not_asked(monkeypatch):
    def proc_pid_rusage(pid, flavor, usage):
        """Fills in a rusage_info_v0: a UUID, then ten counters, of which the eighth is the footprint."""
        answer = struct.pack("16s10Q", b"", 1, 2, 3, 4, 5, 6, 90 * MB, 30 * MB, 9, 10)
        assert (flavor, ctypes.sizeof(usage._obj)) == (0, len(answer))
        ctypes.memmove(usage, answer, len(answer))
        return 0 if pid == 7 else -1

    monkeypatch.setattr(system, "_libproc", lambda: SimpleNamespace(proc_pid_rusage=proc_pid_rusage))
    child = SimpleNamespace(pid=7, memory_info=forbidden, memory_full_info=forbidden)
    assert system.estimated_memory(child, "darwin") + system.memory_correction(child, "darwin") == 30 * MB
    with pytest.raises(OSError):
        system.estimated_memory(SimpleNamespace(pid=8), "darwin")


@pytest.mark.parametrize(
    ("platform", "figures", "counted"),
    [("linux", {"rss": 90, "shared": 60, "uss": 30, "pss": 40}, 40), ("win32", {"rss": 90, "uss": 30}, 30)],
)
def test_shared_libraries_are_not_counted_once_a_process(platform, figures, counted):
    info = SimpleNamespace(**figures)
    child = SimpleNamespace(memory_info=lambda: info, memory_full_info=lambda: info)
    assert system.estimated_memory(child, platform) + system.memory_correction(child, platform) == counted


def test_without_an_exact_reading_the_estimate_is_counted(monkeypatch, tmp_path):
    monkeypatch.setattr(system, "estimated_memory", lambda *arguments: 500 * MB)
    monkeypatch.setattr(system, "memory_correction", raising(OSError(22, "Invalid parameter")))
    monitor = MemoryMonitor(2**40, tmp_path, owns_process=True)
    monitor.measure([])
    assert 500 * MB < monitor.peak < 510 * MB
    assert system.memory_measure("win32") == "RSS"


def test_a_system_that_reports_no_memory_does_not_end_a_load(monkeypatch, tmp_path):
    failure = raising(OSError(5, "Input/output error"))
    for owner, names in [(psutil, "virtual_memory disk_partitions"), (system, "resident_memory estimated_memory")]:
        for name in names.split():
            monkeypatch.setattr(owner, name, failure)
    monitor = MemoryMonitor(machine.free_memory(tmp_path), tmp_path, owns_process=False)
    monitor.measure([])
    assert (monitor.limit, monitor.near_limit([])) == (2**30, False)
    assert "an assumed 1 GB" in machine.memory_source(tmp_path)


def test_the_memory_source_is_the_tightest_limit(tmp_path):
    assert machine.memory_source(tmp_path).startswith("the machine's free memory; processes are counted by ")
    files = {"memory.max": "1000", "memory.current": "1", "memory.stat": ""}
    for name, text in {"proc/self/cgroup": "0::/", **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.memory_source(tmp_path).startswith("the cgroup's limit; ")


def test_only_linux_is_asked_for_its_drives(monkeypatch, tmp_path):
    mount = SimpleNamespace(mountpoint=str(tmp_path.resolve()), fstype="tmpfs")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [mount])
    assert system.is_in_memory(tmp_path, "linux")
    monkeypatch.setattr(psutil, "disk_partitions", forbidden)
    assert not system.is_in_memory(tmp_path, "win32")


def test_a_tcp_socket_pair_sends_at_once(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:  # This is how Windows makes a pair.
        ends = socket.create_connection(server.getsockname()), server.accept()[0]
    monkeypatch.setattr(socket, "socketpair", lambda: ends)
    for end in system.socket_pair():
        with end:
            assert end.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_wait_takes_more_handles_than_windows_allows(monkeypatch):
    def limited(handles, timeout, wait=connection.wait):
        assert len(handles) <= 63
        return wait(handles, timeout)

    monkeypatch.setattr(connection, "wait", limited)
    with ExitStack() as held:
        near, far = zip(*([held.enter_context(end) for end in system.socket_pair()] for _ in range(70)), strict=True)
        assert system.wait(near, 0.01, most=63) == []
        threading.Timer(0.05, far[69].send, [b"+"]).start()
        assert system.wait(near, most=63) == [near[69]]
        far[0].send(b"+")
        assert system.wait(near[:1]) and system.wait(near, most=63) == [near[0], near[69]]


def test_every_wait_goes_through_the_one_that_has_no_limit():
    texts = {file.name: file.read_text(encoding="utf-8") for file in (ROOT / "loader").rglob("*.py")}
    spellings = ("connection import wait", "connection.wait(")
    assert [name for name, text in texts.items() if any(spelling in text for spelling in spellings)] == ["system.py"]


def test_a_signal_during_a_wait_is_left_to_its_handler():
    """On Windows the wait beneath raises InterruptedError."""
    caught, (near, far) = [], connection.Pipe()
    before = signal.signal(signal.SIGINT, lambda number, frame: caught.append(number))
    try:
        (timer := threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])).start()
        with near, far:
            assert system.wait([near], 0.3) == []
        timer.join()
    finally:
        signal.signal(signal.SIGINT, before)
    assert caught == [signal.SIGINT]


def test_what_ctrl_c_interrupts_on_windows_is_not_a_failure(monkeypatch):
    interrupted = raising(InterruptedError(4, "Interrupted function call"))
    monkeypatch.setattr(connection, "wait", interrupted)
    assert system.wait([object()], 1) == []
    control = Control(SimpleNamespace(send_bytes=interrupted, recv_bytes=interrupted))
    for call in (control.receive, lambda: control.send("message")):
        with pytest.raises(Cancelled):
            call()


def test_the_sockets_of_many_cores_fit_under_the_soft_limit_of_macos():
    resource = pytest.importorskip("resource", reason="Windows has no limit on sockets")
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        with closing(WorkerPool(4, 16, [8], [False])):
            assert psutil.Process().num_fds() > 256
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize(
    ("path", "written"),
    [(r"C:\work\extracts", "extracts"), (r"C:\other", "../other"), (r"D:\x", "D:/x"), (r"\\nas\s\x", "//nas/s/x")],
)
def test_a_path_on_another_drive_stays_absolute(path, written):
    assert system.relative_path(path, r"C:\work", ntpath) == written


def test_the_advice_for_an_absolute_duckdb_path_fits_the_system():
    assert system.absolute_url_advice("win32").endswith("its drive, as in duckdb:///C:/data/dev.duckdb")
    assert "four slashes" in system.absolute_url_advice("darwin")


@pytest.mark.parametrize(("built", "chosen", "warnings"), [(False, "", 1), (False, "python", 0), (True, "", 0)])
def test_a_missing_compiled_lane_is_told_once_unless_it_was_chosen(monkeypatch, caplog, built, chosen, warnings):
    monkeypatch.setattr(fastlane, "find_spec", lambda name: built)
    monkeypatch.setenv("LOADER_LANE", chosen)
    fastlane.warn_if_missing.cache_clear()
    with caplog.at_level(logging.WARNING):
        fastlane.warn_if_missing()
        fastlane.warn_if_missing()
    assert caplog.text.count("with a C compiler") == warnings


@pytest.mark.skipif(not shutil.which("pwsh") or sys.platform == "win32", reason="it needs PowerShell and sh")
@pytest.mark.parametrize("suitable", [True, False])
def test_the_powershell_setup_checks_python_and_keeps_the_callers_folder(tmp_path, suitable):
    """The only Python on the path notes its arguments and its folder, and installs nothing."""
    clone, python = tmp_path / "a clone", tmp_path / "bin/python3"
    shutil.copytree(ROOT / "scripts", clone / "scripts")
    python.parent.mkdir()
    python.write_text(
        f'#!/bin/sh\n[ "$1" = -c ] && exit {int(not suitable)}\n'
        '[ "$2" = venv ] && /bin/mkdir -p "$3/bin" && /bin/cp "$0" "$3/bin/python"\necho "$2 in $(pwd -P)"\n'
    )
    python.chmod(0o755)
    demo = "try { & './a clone/scripts/demo.ps1' } catch { \"$_\" }"
    command = f"$env:PATH = '{python.parent}'; {demo}; (Get-Location).Path"
    env = {**os.environ, "PYTHON": "", "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    arguments = [shutil.which("pwsh"), "-NoProfile", "-Command", command]
    *lines, folder = subprocess.check_output(arguments, cwd=tmp_path, env=env, text=True).splitlines()
    assert folder == str(tmp_path)
    if suitable:
        assert lines[-3:] == [f"pip in {clone}", f"loader in {clone}", f"loader in {clone}"]
    else:
        assert lines == ["Python 3.11 or later is needed. Name one in $env:PYTHON."]


@pytest.mark.parametrize("most", [64, 100, 256])
def test_under_a_hard_limit_on_open_files_fewer_processes_share_fewer_sockets(most, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 16)
    monkeypatch.setattr(ulimits, "most_open_files", lambda: most)
    bounds, _ = sizing.bounds_and_needs(RunSettings(writers=8), [SimpleNamespace(embedded=False)])
    with closing(WorkerPool(bounds.readers, bounds.parsers, bounds.writers, [False])) as pool:
        sockets = 2 * bounds.parsers * (len(pool._chunks) + len(pool._batches[0]))
    assert (most - 64) / 2 < sockets <= most - 48


def test_a_ulimit_that_is_too_low_is_refused_with_one_that_works(monkeypatch):
    with pytest.raises(ConfigError, match=r"ulimit -n 64\."):
        budget.within_open_files(budget.most(16, None, 8, [False]), 63)
    monkeypatch.setattr(ulimits, "_address_space", lambda: (2**29, "-v"))
    with pytest.raises(ConfigError, match="ulimit -v 655360"):
        sizing.memory_limit(RunSettings())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits address space")
def test_a_load_works_under_the_least_ulimits_that_are_named(project):
    project.schema("CREATE TABLE T (Id int PRIMARY KEY)")
    project.file("T", [{"Id": 1}])
    command = ["sh", "-c", 'ulimit -n 64; ulimit -v 655360; exec "$0" -m loader --all', sys.executable]
    done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert project.db.rows("T") == [(1,)]
