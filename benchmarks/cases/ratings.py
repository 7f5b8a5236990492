"""A long table of ratings: its fit beside pandas, SciPy and scikit-learn, and what it recommends."""

import io

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse.linalg import svds
from sklearn.decomposition import TruncatedSVD

from benchmarks import servers
from benchmarks.measuring import relative_error, timed
from benchmarks.report import Row, faster, under

USERS, ITEMS, RATINGS, TASTES = 6000, 4000, 1_000_000, 20
KEPT, RECOMMENDED = 50, 10
PIVOT = {"pivot_index": "user", "pivot_columns": "item", "pivot_values": "rating", "pivot_fill": 0}


def ratings(plan):
    """A seeded CSV in any order, with 20 tastes and a long tail of items. Ours is over HTTP, and the peer in process.

    Errors are of the eigenvalues, against ARPACK. A miss is a user's held-out rating that is not among their 10 items.
    """
    table = _ratings(plan.sized(USERS), plan.sized(RATINGS))
    is_held_out = ~table.duplicated("user")
    known, held_out = table[~is_held_out], table[is_held_out]
    body = known.to_csv(index=False).encode()
    work = f"Fit {len(known):,} ratings, {table['user'].nunique():,} × {ITEMS:,}, {KEPT} components"
    with servers.ours() as ours:
        fit = ours.fit(body, "text/csv", n_components=KEPT, center="false", **PIVOT)
        sides = {"ours": timed(fit.send, lambda _: None), "peer": timed(lambda: _peer(body), lambda _: None)}
        took = plan.race(sides, rounds=5)
        yield Row(work, took["ours"], "pandas, SciPy and TruncatedSVD", took["peer"], "s", faster(1))
        model = fit.json()
        route = f"/v1/models/{model['id']}/recommend?" + "&".join(f"{name}={value}" for name, value in PIVOT.items())
        answer = ours.request(route, body, "text/csv").json()
        matrix = _matrix(body)
        yield Row(
            f"{work}, and recommend", ours.peak_mb, "the dense table", 8e-6 * np.prod(matrix.shape), "MB", under(500)
        )

    exact = np.sort(svds(matrix, KEPT, return_singular_vectors=False, rng=0))[::-1] ** 2
    found = np.array(model["explained_variance"]) * (matrix.shape[0] - 1)
    yield Row(
        work, relative_error(found, exact), "TruncatedSVD", relative_error(_peer(body), exact), "error", under(1e-9)
    )

    popular, seen = known["item"].value_counts().index, known.groupby("user")["item"].agg(list)
    most_popular = {user: popular[~popular.isin(items)][:RECOMMENDED] for user, items in seen.items()}
    users = zip(answer["labels"]["user"], answer["items"], strict=True)
    recommended = {int(user): [int(item["column"]) for item in items] for user, items in users}
    misses = [
        np.mean([item not in lists[user] for user, item in zip(held_out["user"], held_out["item"], strict=True)])
        for lists in (recommended, most_popular)
    ]
    yield Row("Recommend 10: 1 − hit rate", misses[0], "the most popular", misses[1], "error", under(misses[1]))


def _ratings(users, count):
    """Each user rates the items of highest liking + popularity + noise."""
    random = np.random.default_rng(0)
    liking = random.normal(size=(users, TASTES)) * 0.9 ** np.arange(TASTES) @ random.normal(size=(TASTES, ITEMS)) / 2
    activity = random.lognormal(0, 0.8, users)
    counts = np.clip(np.round(activity / activity.sum() * count), 10, ITEMS // 2)
    order = np.argsort(0.9 * np.log(np.arange(ITEMS) + 10) - liking - random.gumbel(size=liking.shape), axis=1)
    is_rated = np.arange(ITEMS) < counts[:, np.newaxis]
    user, item = is_rated.nonzero()[0], order[is_rated]
    stars = np.clip(np.round(3 + liking[user, item] / 2 + random.normal(0, 0.7, len(user))), 1, 5).astype(int)
    return pd.DataFrame({"user": user, "item": item, "rating": stars}).sample(frac=1, random_state=0)


def _matrix(body):
    table = pd.read_csv(io.BytesIO(body))
    places = table["user"].factorize()[0], table["item"].factorize()[0]
    return scipy.sparse.csr_array((table["rating"].to_numpy(float), places))


def _peer(body):
    return TruncatedSVD(KEPT, random_state=0).fit(_matrix(body)).singular_values_ ** 2
