"""The largest eigenvalues of a symmetric matrix that is known only by its products: block Lanczos, restarted.

The basis is kept orthogonal in full, and when it is at capacity it shrinks to its best Ritz vectors (the thick
restart of Wu and Simon, 2000). All vectors are rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import EPSILON, Matrix, Vector

_BASIS_CELLS = 1 << 23  # 64 MB, unless three blocks need more
_MOST_BLOCKS = 16  # a longer basis saves few products


@dataclass(frozen=True, eq=False)
class Ritz:
    """The best estimates from the basis so far. `vectors` must be called before the next step is taken."""

    values: Vector  # largest first
    residuals: Vector  # ‖Av − θv‖ for each value θ and its vector v
    vectors: Callable[[int], Matrix]  # the first k, (k, d)


def lanczos(
    times: Callable[[Matrix], Matrix], start: Matrix, locked: Matrix, random: np.random.Generator, sought: int
) -> Iterator[Ritz]:
    """One estimate for each call of `times`, within the space that is orthogonal to the `locked` rows.

    `start` is (b, d), orthonormal, and orthogonal to `locked`. The steps end when the basis spans that space.
    A restart keeps at least the `sought` best vectors, which may be more than b.
    """
    size, width = start.shape
    dimension = width - len(locked)
    capacity = min(max(size * min(_BASIS_CELLS // start.size, _MOST_BLOCKS), 2 * sought + size), dimension)
    basis, projected = np.empty((capacity, width)), np.zeros((capacity, capacity))  # Q, and the lower half of QAQᵀ
    block, used = start, 0
    while len(block):
        check_cancelled()
        newest = slice(used, used + len(block))
        basis[newest], used = block, newest.stop
        del block
        image = times(basis[newest])
        projected[newest, :used] = image @ basis[:used].T
        values, mixes = np.linalg.eigh(projected[:used, :used])
        values, mixes = values[::-1], np.ascontiguousarray(mixes.T[::-1])

        # Noise at the level of rounding gives a full block even where the products add no new direction.
        image += (random.random(image.shape) - 0.5) * (EPSILON * max(np.abs(image).max(), 1e-100) / np.sqrt(size))
        image -= projected[newest, :used] @ basis[:used]
        block = _next_block(image[: dimension - used], locked, basis[:used])
        # Only the newest block's image reaches outside the basis, so it alone makes the residuals.
        residuals = np.linalg.norm(mixes[:, newest] @ (image @ block.T), axis=1)
        del image
        yield Ritz(values, residuals, lambda k, mixes=mixes, used=used: mixes[:k] @ basis[:used])  # type: ignore[misc]

        if used + len(block) > capacity:
            kept = min(capacity - size, max(capacity // 2, sought + size))
            for columns in np.array_split(basis[:used], 16, axis=1):  # in place, a part at a time
                columns[:kept] = mixes[:kept] @ columns
            projected[:kept, :kept], used = np.diag(values[:kept]), kept


def _next_block(block: Matrix, locked: Matrix, basis: Matrix) -> Matrix:
    """Orthonormal rows that span the block, which has been projected off the basis once already.

    Scaling a nearly dependent row up to length 1 also scales what is left of the basis in it, so it is projected again.
    """
    for _ in range(3):
        block = orthonormalised(block)
        for others in filter(len, (locked, basis)):
            block -= block @ others.T @ others
        if np.linalg.norm(block @ block.T - np.eye(len(block))) < 0.5:
            break
    return orthonormalised(block)


def orthonormalised(block: Matrix) -> Matrix:
    """Orthonormal rows by Cholesky's QR, which errs by ε × condition², or by Householder's if that is too much."""
    gram = block @ block.T
    lengths = np.sqrt(gram.diagonal())
    if lengths.all() and np.linalg.eigvalsh(gram / lengths / lengths[:, np.newaxis]).min(initial=1) > 1e-8:
        return np.asarray(np.tril(np.linalg.inv(np.linalg.cholesky(gram) / lengths[:, np.newaxis])) / lengths @ block)
    return np.linalg.qr(block.T).Q.T
