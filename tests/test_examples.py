import subprocess
import sys

from tests.support import ROOT


def test_the_walkthrough_prints_five_rows_of_scores(server):
    command = [sys.executable, "-W", "error", ROOT / "examples" / "walkthrough.py", server.url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[0] == "2 components hold 55.4% of the variance."
    assert lines[1].strip("[ ]").split() == ["3.317", "1.443"]
    assert lines[6].endswith("alcohol is 13.95.")
