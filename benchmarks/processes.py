"""The processes that a case starts, each under a memory cap."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.environments import PEERS

OUR_CAP_MB = 1_000
PEER_CAP_MB = 8_000


def memory_mb(pid, field="VmHWM"):
    """The kernel's count of resident memory: VmHWM is its peak so far, VmRSS what it is now."""
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise ProcessLookupError(f"Process {pid} has ended.")
    return int(found[1]) * 1024 / 1e6


@contextlib.contextmanager
def capped(pid, cap_mb):
    """Kill the process if its peak passes the cap. An rlimit would count the addresses that allocators only reserve."""
    over = threading.Event()

    def watch():
        with contextlib.suppress(OSError):
            while not over.wait(0.1):
                if memory_mb(pid) > cap_mb:
                    print(f"Process {pid} passed its cap of {cap_mb} MB.", file=sys.stderr)
                    psutil.Process(pid).kill()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


@contextlib.contextmanager
def running(*command, cap_mb=PEER_CAP_MB, stdout=None, **environment):
    """Start the command. Its output is shown if the case fails, and it is killed with its children at the end."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PCA_")}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # or every launch would compile its modules again
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(
            [str(part) for part in command],
            env=inherited | {name: str(value) for name, value in environment.items()},
            cwd=PEERS,
            stdout=stdout or output,
            stderr=output,
        )
        try:
            with capped(process.pid, cap_mb):
                yield process
        except Exception:
            output.seek(0)
            print(f"{Path(command[0]).name} said:\n{output.read()[-2000:].decode(errors='replace')}", file=sys.stderr)
            raise
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    member.kill()
            process.wait()


def output_of(*command, **environment):
    with running(*command, stdout=subprocess.PIPE, **environment) as process:
        output = process.communicate()[0]
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return output


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, *, seconds=120, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Nothing came of {seconds} seconds of waiting.")
        time.sleep(pause)
    return result
