"""What the parts of the fault run share: tables whose right scores are known, and a client for each thread."""

import numpy as np

from tests.support import Client, oracle

COMPONENTS = 3


class Table:
    """Seeded rows, and their scores according to scikit-learn."""

    def __init__(self, seed, count, width):
        generator = np.random.default_rng(seed)
        self.rows = (generator.normal(size=(count, width)) @ generator.normal(size=(width, width))).round(4)
        self.scores = oracle(self.rows, n_components=COMPONENTS)[1]
        self.csv = "".join(",".join(map(str, row)) + "\n" for row in self.rows.tolist()).encode()


def connect(server):
    return Client(base_url=server.url, timeout=120, trust_env=False, verify=False)  # plain HTTP: load no certificates
