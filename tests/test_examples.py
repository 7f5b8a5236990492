import subprocess
import sys

from tests.support import ROOT


def test_the_walkthrough_prints_five_rows_of_scores(server):
    command = [sys.executable, ROOT / "examples" / "walkthrough.py", server.url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert "keeps 10 of 13 components" in lines[0]
    rows = [line.split() for line in lines if line.startswith("class_")]
    assert len(rows) == 5
    assert rows[0][:3] == ["class_0", "3.317", "1.443"]
