"""Each peer's own environment, installed from its pins on first use."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build" / "benchmarks"
PEERS = Path(__file__).parent / "peers"
OUR_BIN = Path(sys.executable).parent


def bin_of(peer):
    pins, home = PEERS / f"{peer}.txt", BUILD / "peers" / peer
    installed = home / "pins.txt"
    if not installed.exists() or installed.read_text() != pins.read_text():
        print(f"Installing {peer} in {home.relative_to(ROOT)}", file=sys.stderr)
        uv = OUR_BIN / "uv", "--quiet", "--system-certs"
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, home], check=True)
        subprocess.run([*uv, "pip", "sync", "--python", home, pins], check=True)
        installed.write_text(pins.read_text())
    return home / "bin"
