"""`pca-service fit`, from its launch to its exit."""

import re

from benchmarks import servers
from benchmarks.data import COMPONENTS, eigenvalues_in, table_file
from benchmarks.environments import OUR_BIN, ROOT
from benchmarks.measuring import timed
from benchmarks.processes import OUR_CAP_MB, output_of
from benchmarks.report import NO_SLOWER, Row, under


def command(plan):
    """The command from launch to exit, beside an upload of the same file to a service that is already running."""
    count = plan.sized(1_000_000)
    wine, large = ROOT / "examples" / "wine.csv", table_file(count, 100, "csv")
    with servers.temporary_folder() as folder, servers.ours(folder) as ours:

        def stored_eigenvalues(printed):
            model_id = re.search(r"m_\w+", printed.decode())[0]
            return eigenvalues_in(ours.request(f"/v1/models/{model_id}").send())

        def race(path):
            words = OUR_BIN / "pca-service", "fit", path, "--n-components", COMPONENTS, "--data-dir", folder
            by_command = timed(lambda: output_of(*words, cap_mb=OUR_CAP_MB), stored_eigenvalues)
            over_http = timed(ours.fit(path, "text/csv").send, eigenvalues_in)
            return plan.race({"command": by_command, "HTTP": over_http}, rounds=3).values()

        took, peer = race(wine)
        yield Row("The command on wine", took, "HTTP", peer, "s", under(1.5))
        took, peer = race(large)
        yield Row(f"The command on a {count:,} × 100 CSV", took, "HTTP", peer, "s", NO_SLOWER)
