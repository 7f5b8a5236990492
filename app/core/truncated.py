"""The first components of a table whose scatter is too large to hold, by repeated passes over its rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import (
    EPSILON,
    SINGLE_EPSILON,
    SINGLE_WIDTH,
    Matrix,
    Rows,
    SparseRows,
    Vector,
    centred_chunks,
    centred_where_full,
    rounded_like,
)
from app.core.fitting import Fit, Recipe, assemble, cell_noise, check_usable, single_rounding, spectrum_of
from app.core.summary import Moments

MAX_PASSES = 50
PRODUCT_ROWS = 128  # fewer dense rows than this do not repay reading the vectors and adding up their product

EXTRA_VECTORS = 12  # the kth vector converges by its gap to the (k + 13)th eigenvalue, however near the next one is
_FEW_VECTORS = 8  # in a block, where passes are cheap
_BASIS_CELLS = 1 << 23  # 64 MB, unless three blocks need more
_MOST_BLOCKS = 16  # a longer basis saves few products
_TIED = 1e-4  # eigenvalues this near, in proportion, may be copies of one
_ANGLE = 1e-6  # the error sought in an axis; that of its eigenvalue is of the order of the square

# Shares of the first eigenvalue:
_ROUNDING = 1e-14  # the error of a product
_RESOLVED = 1e-4  # an eigenvalue above this has ten digits despite that error
_ZERO = 1e-22  # what that error leaves behind, at second order, when the larger components are projected out

_Times = Callable[[Matrix], Matrix]  # from vectors, as rows, to their products with the scatter


@dataclass(frozen=True, eq=False)
class _Ritz:
    """The best estimates from the basis so far. `vectors` must be called before the next step is taken."""

    values: Vector  # largest first
    residuals: Vector  # ‖Av − θv‖ for each value θ and its vector v
    vectors: Callable[[int], Matrix]  # the first k, (k, d)


def scatter_product(
    centre: Vector, vectors: Matrix, rows: Rows | SparseRows, weights: Vector | None = None, *, single: bool = False
) -> Matrix:
    """(d, b): these rows' share of scatter @ vectors, ZᵀWZV with Z = rows − centre and V = vectors, (d, b).

    With `single`, dense rows are multiplied in float32 once they are centred, if they are within its range.
    """
    each = np.ones((rows.shape[0], 1)) if weights is None else weights[:, np.newaxis]
    if not isinstance(rows, np.ndarray):
        rows, rest = centred_where_full(rows, centre)
        scores = (rows @ vectors - rest @ vectors) * each
        product: Matrix = rows.T @ scores
        product -= np.outer(rest, scores.sum(axis=0))
        return product
    if single and rows.shape[1] >= SINGLE_WIDTH:
        with np.errstate(all="ignore"):
            product = _dense_product(centre, vectors.astype(np.float32), rows, each)
        if 1e-20 < np.abs(product).max() < np.inf:
            return product
    return _dense_product(centre, vectors, rows, each)


def _dense_product(centre: Vector, vectors: Rows, rows: Rows, weights: Matrix) -> Matrix:
    """The centre is subtracted from the cells, except for a rest that is taken from the scores and from the product."""
    single, is_double = vectors.dtype == np.float32, rows.dtype == vectors.dtype == np.float64
    if is_double and (np.abs(centre) <= 100 * np.abs(rows[:8] - centre).max(axis=0)).all():
        chunks, rest = iter([(slice(None), rows)]), centre  # this cancels two digits at most, and saves a copy
    else:
        near = rounded_like(rows, centre, single=single)
        chunks, rest = centred_chunks(rows, near, least=PRODUCT_ROWS, single=single), centre - near
    bias, product, sums = rest @ vectors, np.zeros(vectors.shape[::-1]), np.zeros(vectors.shape[1])
    for span, chunk in chunks:
        scores = (chunk @ vectors - bias) * weights[span]
        product += scores.T.astype(chunk.dtype, copy=False) @ chunk
        sums += scores.sum(axis=0)
    if rest.any():
        product -= np.outer(sums, rest)
    return product.T


def fit_truncated(
    moments: Moments, recipe: Recipe, multiply: Callable[[Vector, Matrix], Matrix], *, in_memory: bool = False
) -> Fit:
    """The first `recipe.n_components`. `multiply(centre, vectors)` sums `scatter_product` over all the rows.

    For sparse rows `in_memory` a pass costs only its products, and many passes of few vectors need fewer of those.
    """
    if not recipe.n_components:
        raise ValueError("the truncated solver needs n_components")
    columns = moments if recipe.center else moments.about_zero()
    check_usable(columns, recipe)
    scale = recipe.scale_of(columns)
    total = float(((columns.std / scale) ** 2).sum())
    # The solver sees a matrix of trace 1, so that no unit of measure can overflow its norms.
    trace = total * columns.degrees_of_freedom
    factors = columns.varies / scale / np.sqrt(trace)
    remainder = columns.mean_remainder * factors * np.sqrt(columns.total_weight)

    def times(block: Matrix) -> Matrix:
        product = multiply(columns.mean, np.multiply(block.T, factors[:, np.newaxis], order="C"))
        image: Matrix = np.multiply(product.T, factors, order="C")
        image -= np.outer(block @ remainder, remainder)  # the rows were centred on the rounded mean
        return image

    noise = cell_noise(columns, scale).sum() / total / min(columns.count, columns.width)
    leading = partial(_leading, times, columns.width, recipe.n_components, noise, single=recipe.single)
    values, axes, errors, passes = leading(_FEW_VECTORS if in_memory else None)
    # A block finds no more copies of an eigenvalue than it has vectors, so that many may hide more.
    if in_memory and (values[_FEW_VECTORS - 1 :] >= (1 - _TIED) * values[: 1 - _FEW_VECTORS]).any():
        values, axes, errors, passes = leading(None)
    if recipe.single:
        values[values * total <= single_rounding(moments, scale, values[0] * total)] = 0
    spectrum = spectrum_of(columns, scale, values * trace, lambda which: axes[which])
    axes = spectrum.axes(len(axes))
    if not columns.varies.all():  # a trace of the random start is left in the constant columns
        axes[np.ix_(spectrum.eigenvalues > 0, ~columns.varies)] = 0
        axes = _orthonormalised(axes)
    pca = assemble(columns, recipe, axes, spectrum.eigenvalues, max(total, float(spectrum.eigenvalues.sum())))
    return Fit(pca, False, float(errors.max()) if errors.any() else None, passes)


def _leading(
    times: _Times, width: int, count: int, noise: float, block: int | None, *, single: bool
) -> tuple[Vector, Matrix, Vector, int]:
    """Eigenvalues, axes, the relative errors of those that did not converge, and the number of passes made.

    A product errs in proportion to the largest eigenvalue in play. So when some are too small to resolve, the larger
    are locked, and the iteration starts again at right angles to them. This keeps the digits that an SVD would.
    """
    random = np.random.default_rng(0)
    size = min(count + EXTRA_VECTORS, width)
    start = np.linalg.qr(random.standard_normal((width, min(block or size, size)))).Q.T
    most = MAX_PASSES * size // len(start)
    values, axes, passes = np.empty(0), np.empty((0, width)), 0
    while True:
        wanted = count - len(values)
        steps = _lanczos(times, start, axes, random, size)
        del start
        for ritz in islice(steps, most - passes):
            passes += 1
            if len(ritz.values) < size:
                continue
            found, zero = ritz.values[:wanted], _ZERO * values.max(initial=ritz.values[0])
            resolved = wanted if single else int(np.count_nonzero((found >= _RESOLVED * found[0]) | (found[0] <= zero)))
            errors = _errors(ritz, wanted, size, max(zero, noise), single=single, strict=resolved < wanted)
            if not errors[:resolved].any():
                break
        if resolved == wanted or passes == most:
            errors[resolved:] = np.maximum(errors[resolved:], _ROUNDING * found[0] / np.maximum(found[resolved:], zero))
            values = np.append(values, np.where(found > zero, found, 0.0))
            return values, np.vstack([axes, ritz.vectors(wanted)]), np.minimum(errors, 1), passes
        locked, start = np.split(ritz.vectors(size), [resolved])
        size = len(start)
        values, axes = np.append(values, found[:resolved]), np.vstack([axes, locked])


def _errors(ritz: _Ritz, count: int, size: int, negligible: float, *, single: bool, strict: bool) -> Vector:
    """(count,): each eigenvalue's estimated relative error, or 0 once it and its axis have converged.

    With residual r and a gap g to the rest of the spectrum, the axis errs by r ÷ g, and the eigenvalue by r² ÷ g
    (Parlett, 1980, chapter 11). Axes that are to be locked are `strict`: they converge as far as rounding lets them.
    """
    values, residuals = ritz.values[:count], ritz.residuals[:count]
    gaps = values - ritz.values[size - 1]
    rounding = (SINGLE_EPSILON if single else _ROUNDING) * abs(values[0])
    converged = (residuals <= np.maximum(0 if strict else _ANGLE * gaps, rounding)) | (values + residuals <= negligible)
    with np.errstate(all="ignore"):
        return np.where(converged, 0.0, residuals**2 / np.maximum(gaps, residuals) / np.abs(values))


def _lanczos(
    times: _Times, start: Matrix, locked: Matrix, random: "np.random.Generator", sought: int
) -> Iterator[_Ritz]:
    """Block Lanczos: one estimate for each call of `times`, within the space that is orthogonal to the `locked` rows.

    `start` is (b, d), orthonormal, and orthogonal to `locked`. The steps end when the basis spans that space. The basis
    is kept orthogonal in full. At capacity it shrinks to its best Ritz vectors, at least the `sought`, which may be
    more than b (the thick restart of Wu and Simon, 2000).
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
        yield _Ritz(values, residuals, lambda k, mixes=mixes, used=used: mixes[:k] @ basis[:used])  # type: ignore[misc]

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
        block = _orthonormalised(block)
        for others in filter(len, (locked, basis)):
            block -= block @ others.T @ others
        if np.linalg.norm(block @ block.T - np.eye(len(block))) < 0.5:
            break
    return _orthonormalised(block)


def _orthonormalised(block: Matrix) -> Matrix:
    """Orthonormal rows by Cholesky's QR, which errs by ε × condition², or by Householder's if that is too much."""
    gram = block @ block.T
    lengths = np.sqrt(gram.diagonal())
    if lengths.all() and np.linalg.eigvalsh(gram / lengths / lengths[:, np.newaxis]).min(initial=1) > 1e-8:
        return np.asarray(np.tril(np.linalg.inv(np.linalg.cholesky(gram) / lengths[:, np.newaxis])) / lengths @ block)
    return np.linalg.qr(block.T).Q.T
