"""Rules for how many components to keep. Each keeps at least one."""

import math
from typing import Literal

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Mask, Matrix, Vector
from app.errors import InvalidInput, remedy

Rule = Literal["kaiser", "elbow", "broken_stick", "parallel", "mle"]

DEFAULT_THRESHOLD = 0.95
_TIE = 1e-12
_OTHER_RULE = remedy("Choose the count by the broken stick rule", selection="broken_stick")
_PARALLEL_ROUNDS = 100
_PARALLEL_CELLS = 400_000  # of one simulated factor; at this size the rounds take a few seconds


def count_by_threshold(eigenvalues: Vector, threshold: float) -> int:
    """The fewest components whose share of the variance reaches the threshold."""
    running = np.cumsum(eigenvalues)
    return int(np.argmax(running / running[-1] >= threshold - _TIE)) + 1


def check_rule(rule: Rule, n_rows: float, n_columns: int, dependent: int = 0) -> None:
    """Refuse a rule that the shape alone rules out. `n_columns` should leave out any that are known to be constant."""
    rank = min(n_rows - 1, n_columns)
    if rule == "parallel" and rank * min(n_columns, 2 * rank) > _PARALLEL_CELLS:
        detail = f"The parallel rule is too costly for {n_columns} columns and {n_rows:.0f} rows."
        raise InvalidInput("rule_too_costly", detail, remedies=[_OTHER_RULE])
    if rule == "parallel" and dependent:
        raise _undefined("The parallel rule simulates independent columns, and the levels of a category are not.")
    if rule == "mle" and not n_rows > n_columns - dependent >= 2:
        raise _undefined("The mle rule needs two or more columns, and more rows than columns.")


def count_by_rule(rule: Rule, eigenvalues: Vector, variances: Vector, n_samples: float, dependent: int = 0) -> int:
    """Apply a rule. `variances` are those of the scaled columns that vary: constant columns count for nothing.

    `n_samples` is the effective count. `dependent` counts the categorical columns, each of which has one dimension
    fewer than it has indicators. The variance is shared among the dimensions that the rows can span, so that the
    zeros which a wide table must have do not make every other eigenvalue look large.
    """
    # A categorical column of one level is constant, and so has been left out already.
    width = min(max(len(variances) - dependent, int(np.count_nonzero(eigenvalues))), len(variances))
    check_rule(rule, n_samples, len(variances), len(variances) - width)
    shares = eigenvalues[:width] / eigenvalues.sum()
    match rule:
        case "kaiser":
            count = int(np.count_nonzero(shares > 1 / len(shares) + _TIE))
        case "elbow":
            count = elbow(shares)
        case "broken_stick":
            # The expected lengths, longest first, of the pieces of a unit stick that is broken at random.
            lengths = np.cumsum(1 / np.arange(len(shares), 0, -1))[::-1] / len(shares)
            count = _leading(shares > lengths + _TIE)
        case "parallel":
            chance = _chance_shares(variances / variances.sum(), max(round(n_samples), 2))[: len(shares)]
            count = _leading(shares[: len(chance)] > chance)
        case "mle":
            count = _minka(shares, width, n_samples)
    return max(count, 1)


def elbow(eigenvalues: Vector) -> int:
    """The components before the eigenvalue that lies farthest below the line from the first to the last."""
    line = np.linspace(eigenvalues[0], eigenvalues[-1], len(eigenvalues))
    depth = (line - eigenvalues) / eigenvalues[0]
    return max(int(np.argmax(depth >= depth.max() - _TIE)), 1)


def _leading(passes: Mask) -> int:
    """How many pass before the first that fails."""
    return int(np.cumprod(passes).sum())


def _chance_shares(variances: Vector, n_samples: int) -> Vector:
    """Horn's 95th percentile of each eigenvalue, over independent normal columns with these variances.

    Where the columns are too many to draw, only the largest n − 1 are. The rest are replaced by the number of equal
    columns whose scatter has the same mean and variance, (Σv)² ÷ Σv² (Satterthwaite, 1946).
    """
    rank = min(n_samples - 1, len(variances))
    pooled, drawn = np.split(np.sort(variances), [-rank if rank * len(variances) > _PARALLEL_CELLS else 0])
    random = np.random.default_rng(0)
    rounds = np.empty((_PARALLEL_ROUNDS, rank))
    for eigenvalues in rounds:
        check_cancelled()
        factor = _normal_factor(random, n_samples - 1, len(drawn))
        factor *= np.sqrt(drawn) / np.linalg.norm(factor, axis=0)
        gram = factor @ factor.T
        if pooled.any():
            factor = _normal_factor(random, round(1 / ((pooled / pooled.sum()) ** 2).sum()), rank)
            gram += factor.T @ factor * (pooled.sum() / (factor**2).sum())
        eigenvalues[:] = np.linalg.eigvalsh(gram)[::-1]
    return np.asarray(np.percentile(rounds, 95, axis=0))


def _normal_factor(random: "np.random.Generator", rows: int, columns: int) -> Matrix:
    """The R of the QR of a standard normal table. Bartlett's decomposition draws it without drawing the rows."""
    rank = min(rows, columns)
    factor = np.triu(random.standard_normal((rank, columns)), 1)
    np.fill_diagonal(factor, np.sqrt(random.chisquare(rows - np.arange(rank))))
    return factor


def _undefined(reason: str) -> InvalidInput:
    return InvalidInput("rule_undefined", reason, remedies=[_OTHER_RULE])


def _minka(eigenvalues: Vector, width: int, n_samples: float) -> int:
    """The count with the highest evidence under probabilistic PCA, by Laplace's approximation (Minka, 2000)."""
    if eigenvalues[-1] == 0:
        return int(np.count_nonzero(eigenvalues))  # with no noise left, the evidence for the rank is unbounded
    if (eigenvalues[1:] >= eigenvalues[:-1] * (1 - _TIE)).any():
        raise _undefined("The mle rule is undefined when eigenvalues tie.")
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
