"""Clean tables of many kinds, and the checks run on a table in this process."""

import contextlib
import io

import numpy as np

from app.pipeline.checks import Reading, checked
from app.pipeline.dataset import Uploaded
from app.pipeline.opening import FitTableOptions, open_for_fit
from app.settings import Limits
from app.tables.source import Scratch
from app.tables.upload import recognise

LIMITS = Limits()


def as_csv(rows, names=None):
    names = names or [f"v{place}" for place in range(len(rows[0]))]
    lines = (",".join(f"{cell:.15g}" if not isinstance(cell, str) else cell for cell in row) for row in [names, *rows])
    return "\n".join(lines).replace("nan", "").encode()


def as_npy(rows):
    np.save(sink := io.BytesIO(), rows)
    return sink.getvalue()


def check(body, **options):
    """The rows and the names of the columns that a fit would be given, and the warnings."""

    def gather(dataset, draft):
        return np.concatenate(dataset.reduce(lambda block: block.values, list)), draft.encoder.read

    with contextlib.closing(Scratch()) as scratch:
        upload = recognise(scratch.spool(body), scratch, LIMITS)
        scan, draft = open_for_fit(upload.open, FitTableOptions(**options), LIMITS)
        (rows, names), notices = checked(Uploaded(scan, None, scratch), draft, Reading.of(scan), gather)
    return rows, names, notices


def _factors(random, count, width):
    return random.normal(size=(count, 2)) @ random.normal(size=(2, width)) + random.normal(size=(count, width))


def _sizes(random, count, width):
    return random.lognormal(2, 1.5, (count, 1)) * random.lognormal(0, 0.5, width)


def _design(random, count, width):
    """Two levels of each factor in its own units, with a centre point last."""
    coded = np.vstack([np.resize([[-1], [1]], (count // 2 * 2, width)), np.zeros(width)])
    coded[:-1] = random.permuted(coded[:-1], axis=0)
    return coded * random.integers(1, 20, width) + random.integers(20, 200, width)


CLEAN = {
    "measurements": lambda random, *shape: (_factors(random, *shape) * 3 + 40).round(random.integers(0, 4)),
    "standardised": lambda random, *shape: _factors(random, *shape).round(2),
    "skewed": lambda random, *shape: random.lognormal(3, 1.5, shape).round(),
    "profits and losses": lambda random, *shape: (random.standard_t(2, shape) * 100).round(),
    "zero-inflated": lambda random, *shape: random.lognormal(3, 1, shape).round(1) * (random.random(shape) < 0.2),
    "ratings": lambda random, *shape: random.integers(1, random.choice([3, 6, 11]), shape),
    "signed ratings": lambda random, *shape: random.integers(-2, 3, shape),
    "small counts": lambda random, *shape: random.poisson(random.gamma(1, 2, shape[1]), shape),
    "overdispersed counts": lambda random, *shape: random.negative_binomial(0.3, 0.02, shape),
    "counts by size": lambda random, *shape: random.poisson(_sizes(random, *shape)),
    "sorted counts": lambda random, *shape: random.poisson(
        np.sort(_sizes(random, *shape), axis=0)[:: random.choice([1, -1])]
    ),
    "sorted sizes": lambda random, *shape: (
        np.sort(_sizes(random, *shape), axis=0)[::-1] * random.lognormal(0, 0.3, shape)
    ).round(2),
    "compositions": lambda random, count, width: (100 * random.dirichlet(random.gamma(2, 1, width) + 0.2, count)).round(
        1
    ),
    "ranks": lambda random, count, width: random.random((count, width)).argsort(axis=0) + 1,
    "doses": lambda random, *shape: random.choice([0, 1, 10, 100, 1000], shape),
    "prices": lambda random, *shape: random.choice([49, 99, 149, 199, 299, 499, 799, 999], shape),
    "walks": lambda random, *shape: (100 + random.normal(0, 1, shape).cumsum(axis=0)).round(1),
    "running totals": lambda random, *shape: random.poisson(3, shape).cumsum(axis=0),
    "spectra": lambda random, count, width: (
        random.normal(1, 0.2, (count, 1)) * random.random(width) + random.normal(0, 0.002, (count, width))
    ).round(3),
    "designs": _design,
}
SHAPES = (4, 3), (6, 2), (10, 4), (16, 3), (30, 2), (30, 8), (20, 150), (200, 5), (600, 12)
