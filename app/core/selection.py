"""Rules for how many components to keep. Each keeps at least one."""

import math
from typing import Literal

import numpy as np

from app.core.arrays import Mask, Vector
from app.errors import InvalidInput

Rule = Literal["kaiser", "elbow", "broken_stick", "parallel", "mle"]

DEFAULT_THRESHOLD = 0.95
_TIE = 1e-12
_PARALLEL_ROUNDS = 100
_PARALLEL_CELLS = 400_000  # of one simulated factor; at this size the rounds take a few seconds


def count_by_threshold(eigenvalues: Vector, threshold: float) -> int:
    """The fewest components whose share of the variance reaches the threshold."""
    running = np.cumsum(eigenvalues)
    return int(np.argmax(running / running[-1] >= threshold - _TIE)) + 1


def count_by_rule(rule: Rule, eigenvalues: Vector, variances: Vector, n_samples: int) -> int:
    """Apply a rule. `variances` are those of the scaled columns that vary: constant columns count for nothing."""
    shares = eigenvalues[: len(variances)] / eigenvalues.sum()
    match rule:
        case "kaiser":
            count = int(np.count_nonzero(shares > 1 / len(variances) + _TIE))
        case "elbow":
            count = elbow(shares)
        case "broken_stick":
            count = _leading(shares > _stick_lengths(len(variances))[: len(shares)] + _TIE)
        case "parallel":
            count = _leading(shares > _chance_shares(variances / variances.sum(), n_samples))
        case "mle":
            count = _minka(shares, len(variances), n_samples)
    return max(count, 1)


def elbow(eigenvalues: Vector) -> int:
    """The components before the eigenvalue that lies farthest below the line from the first to the last."""
    line = np.linspace(eigenvalues[0], eigenvalues[-1], len(eigenvalues))
    depth = (line - eigenvalues) / eigenvalues[0]
    return max(int(np.argmax(depth >= depth.max() - _TIE)), 1)


def _leading(passes: Mask) -> int:
    """How many pass before the first that fails."""
    return int(np.cumprod(passes).sum())


def _stick_lengths(pieces: int) -> Vector:
    """The expected lengths, longest first, of a unit stick broken at random."""
    return np.cumsum(1 / np.arange(pieces, 0, -1))[::-1] / pieces


def _chance_shares(variances: Vector, n_samples: int) -> Vector:
    """Horn's 95th percentile of each eigenvalue, over independent normal columns with these variances.

    Bartlett's decomposition draws the triangular factor of such a scatter directly, so the cost does not grow with n.
    """
    rank, width = min(n_samples - 1, len(variances)), len(variances)
    if rank * width > _PARALLEL_CELLS:
        detail = f"The parallel rule is too costly for {width} columns and {n_samples} rows. Choose another selection."
        raise InvalidInput("rule_too_costly", detail)
    random = np.random.default_rng(0)
    rounds = np.empty((_PARALLEL_ROUNDS, rank))
    for eigenvalues in rounds:
        factor = np.triu(random.standard_normal((rank, width)), 1)
        np.fill_diagonal(factor, np.sqrt(random.chisquare(n_samples - 1 - np.arange(rank))))
        factor *= np.sqrt(np.sort(variances)) / np.linalg.norm(factor, axis=0)
        eigenvalues[:] = np.linalg.eigvalsh(factor @ factor.T)[::-1]
    return np.asarray(np.percentile(rounds, 95, axis=0))


def _minka(eigenvalues: Vector, width: int, n_samples: int) -> int:
    """The count with the highest evidence under probabilistic PCA, by Laplace's approximation (Minka, 2000)."""
    if n_samples <= width or width < 2:
        detail = "The mle rule needs two or more columns, and more rows than columns. Choose another selection."
        raise InvalidInput("rule_undefined", detail)
    if eigenvalues[-1] == 0:
        return int(np.count_nonzero(eigenvalues))  # with no noise left, the evidence for the rank is unbounded
    if (eigenvalues[1:] >= eigenvalues[:-1] * (1 - _TIE)).any():
        raise InvalidInput(
            "rule_undefined", "The mle rule is undefined when eigenvalues tie. Choose another selection."
        )
    evidence = []
    prior = log_gaps = log_inverse_gaps = 0.0
    for count in range(1, width):
        kept, rest, newest = eigenvalues[:count], eigenvalues[count:], eigenvalues[count - 1]
        noise, free = rest.mean(), width * count - count * (count + 1) / 2
        prior += math.lgamma((width - count + 1) / 2) - (width - count + 1) / 2 * math.log(math.pi) - math.log(2)
        log_gaps += np.log(newest - rest).sum()
        log_inverse_gaps += np.log((kept[:-1] - newest) / kept[:-1] / newest).sum()
        log_hessian = log_gaps + log_inverse_gaps + len(rest) * np.log((kept - noise) / kept / noise).sum()
        likelihood = -n_samples / 2 * (np.log(kept).sum() + len(rest) * math.log(noise))
        evidence.append(prior + likelihood + (free + count) / 2 * math.log(2 * math.pi / n_samples) - log_hessian / 2)
    return int(np.argmax(evidence)) + 1
