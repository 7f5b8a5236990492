import re
import subprocess
import sys

from tests.support import ROOT


def test_the_walkthrough_prints_five_rows_of_scores(server):
    command = [sys.executable, "-W", "error", ROOT / "examples" / "walkthrough.py", server.url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[0] == "2 components hold 55.4% of the variance."
    assert lines[1].strip("[ ]").split() == ["3.317", "1.443"]
    assert lines[6].endswith("alcohol is 13.95.")


def test_the_python_pages_examples_run_in_order(server):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    program = "".join(blocks).replace("http://127.0.0.1:8000", server.url).replace('("wine"', '("wine-example"')
    program += "print(*scores.columns, client.model('wine-example').n_samples, pipeline.score(X, y) > 0.9)"
    run = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("cultivar PC1 PC2 188 True\n", "")
