"""Tables with categories, beside prince, and with gaps, beside scikit-learn's IterativeImputer."""

from functools import partial

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks import servers
from benchmarks.cases.uploads import peak_of_fit
from benchmarks.data import COMPONENTS, MEDIA_TYPES, decode, eigenvalues_in, encode, kept_file, make_rows, pipeline
from benchmarks.environments import bin_of
from benchmarks.measuring import relative_error, timed
from benchmarks.processes import output_of
from benchmarks.report import FLAT, Row, faster, within

NUMBERS = 20
LEVELS = {"c1": 3, "c2": 5, "c3": 8, "c4": 12, "c5": 20}
GAP_SHARE = 0.05
_GAP_TOLERANCE = 0.01  # estimates are not the values that were lost


def categories(plan):
    """A CSV of 20 numeric and 5 categorical columns. Answers are compared with prince's full SVD."""
    count = plan.sized(200_000)
    path, options = mixed_file(count), {"categorical_columns": list(LEVELS)}

    def prince(engine):
        seconds, shares = orjson.loads(output_of(bin_of("prince") / "python", "famd.py", path, engine, COMPONENTS))
        return seconds, shares if engine == "scipy" else None  # the default engine only approximates them

    with servers.ours() as server:
        request = server.fit(path.read_bytes(), "text/csv", **options)
        ours = timed(request.send, lambda model: orjson.loads(model)["explained_variance_ratio"])
        took = plan.race({"ours": ours} | {name: partial(prince, name) for name in ("sklearn", "scipy")}, rounds=3)
    work = f"FAMD of {count:,} rows"
    yield Row(work, took["ours"], "prince", took["sklearn"], "s", faster(3))
    yield Row(work, took["ours"], "prince, full SVD", took["scipy"], "s", faster(3))
    few, many = (peak_of_fit(servers.ours, mixed_file(rows), "text/csv", **options)[0] for rows in (count, 5 * count))
    yield Row(f"FAMD of {5 * count:,} rows", many, f"ours, {count:,}", few, "MB", FLAT)


def mixed_file(count):
    """Each category is a column of numbers cut at its quantiles, so it is related to the others."""

    def write(file):
        values = make_rows(count, NUMBERS + len(LEVELS)).T
        columns = {f"x{place + 1}": values[place] for place in range(NUMBERS)}
        for (name, levels), column in zip(LEVELS.items(), values[NUMBERS:], strict=True):
            codes = np.digitize(column, np.quantile(column, np.arange(1, levels) / levels))
            columns[name] = pa.array([f"level {code}" for code in range(levels)]).take(codes)
        pyarrow.csv.write_csv(pa.table(columns), file)

    return kept_file(f"{count}-mixed.csv", write)


def gaps(plan):
    """`missing=estimate` with 5% of the cells lost at random. The filled values' error is the RMS, in standard
    deviations; the eigenvalues' is against the whole table."""
    whole = make_rows(plan.sized(200_000), 50)
    holed = np.where(np.random.default_rng(0).random(whole.shape) < GAP_SHARE, np.nan, whole)
    with servers.ours() as server:
        for name, kind in ("CSV", "csv"), ("`.npy`", "npy"):
            fit = partial(server.fit, media_type=MEDIA_TYPES[kind])
            sides = {
                "gaps": timed(fit(encode(holed, kind), missing="estimate").send, eigenvalues_in),
                "whole": timed(fit(encode(whole, kind)).send, eigenvalues_in),
            }
            took = plan.race(sides, rounds=3, tolerance=_GAP_TOLERANCE)
            work = f"Fit {len(whole):,} × 50, {name}"
            yield Row(work, took["gaps"], "ours, no gaps", took["whole"], "s", within(10))
        tenth = len(whole) // 10  # IterativeImputer would take minutes over them all
        yield from _beside_imputer(plan, server, whole[:tenth], holed[:tenth])


def _beside_imputer(plan, server, whole, holed):
    body, filled, eigenvalues = encode(holed, "npy"), {}, {}

    def ours():
        model = server.fit(body, MEDIA_TYPES["npy"], missing="estimate").json()
        answer = server.request(f"/v1/models/{model['id']}/impute?format=npy", body, MEDIA_TYPES["npy"]).send()
        filled["ours"], eigenvalues["ours"] = decode(answer, "npy"), model["explained_variance"]
        return eigenvalues["ours"]

    def peer():
        filled["peer"] = IterativeImputer(random_state=0).fit_transform(holed)
        eigenvalues["peer"] = pipeline().fit(filled["peer"])[-1].explained_variance_
        return eigenvalues["peer"]

    took = plan.race({"ours": timed(ours), "peer": timed(peer)}, rounds=1, warm_up=False, tolerance=_GAP_TOLERANCE)
    exact, scale, lost = pipeline().fit(whole)[-1].explained_variance_, whole.std(axis=0), np.isnan(holed)
    cell_error = {name: np.sqrt(np.mean(((rows - whole) / scale)[lost] ** 2)) for name, rows in filled.items()}
    eigenvalue_error = {name: relative_error(found, exact) for name, found in eigenvalues.items()}
    for work, figures, unit in (
        (f"Fit and fill {len(whole):,} × 50", took, "s"),
        ("The error of the filled values", cell_error, "error"),
        ("The error of the eigenvalues", eigenvalue_error, "error"),
    ):
        yield Row(work, figures["ours"], "IterativeImputer + PCA", figures["peer"], unit)
