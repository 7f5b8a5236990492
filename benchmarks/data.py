"""Seeded tables, their encodings, and scikit-learn's answer to them."""

import gzip
import io

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.environments import BUILD

COMPONENTS = 10
MEDIA_TYPES = {
    "csv": "text/csv",
    "csv.gz": "application/gzip",
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
    "npy": "application/x-npy",
    "npz": "application/x-npz",
}
_FACTORS = 30
_GROUP_ROWS = 50_000


def make_rows(count, width, seed=0):
    """Thirty factors of falling strength and some noise, to five decimals. Seeds differ in their rows alone."""
    mixing = np.random.default_rng(width).normal(size=(_FACTORS, width)) * 0.9 ** np.arange(_FACTORS)[:, np.newaxis]
    random = np.random.default_rng([seed, count])
    rows = random.random((count, width))
    rows += random.standard_normal((count, _FACTORS)) @ mixing
    return rows.round(5, out=rows)


def pipeline(n_components=COMPONENTS, solver="auto"):
    return make_pipeline(StandardScaler(), PCA(n_components, svd_solver=solver))


def encode(rows, kind):
    sink = io.BytesIO()
    match kind:
        case "float32.npy":
            np.save(sink, rows.astype(np.float32))
        case "json":
            return orjson.dumps({"data": rows}, option=orjson.OPT_SERIALIZE_NUMPY)
        case "jsonl":
            names = _names(rows)
            sink.writelines(orjson.dumps(dict(zip(names, row.tolist(), strict=True))) + b"\n" for row in rows)
        case "csv":
            pyarrow.csv.write_csv(_as_arrow(rows), sink)
        case "csv.gz":
            return gzip.compress(encode(rows, "csv"), compresslevel=1)
        case "parquet" | "vectors.parquet":
            table = _as_arrow(rows) if kind == "parquet" else _as_vectors(rows)
            pyarrow.parquet.write_table(table, sink, row_group_size=_GROUP_ROWS, use_dictionary=False)
        case "arrow":
            table = _as_arrow(rows)
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table, _GROUP_ROWS)
        case "npy":
            np.save(sink, rows)
    return sink.getvalue()


def decode(answer, kind="json"):
    match kind:
        case "arrow":
            return np.column_stack(pa.ipc.open_stream(answer).read_all().columns)
        case "npy":
            return np.load(io.BytesIO(answer))
    return np.array(orjson.loads(answer)["data"])


def eigenvalues_in(model):
    return orjson.loads(model)["explained_variance"]


def table_file(count, width, kind, seed=0):
    def write(file):
        file.write(encode(make_rows(count, width, seed), kind))

    return kept_file(f"{count}x{width}/part-{seed:02}.{kind}", write)


def kept_file(name, write):
    """The file that `write` fills, which is kept for later runs."""
    path = BUILD / "data" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with (draft := path.with_name(f"draft-{path.name}")).open("wb") as file:
            write(file)
        draft.replace(path)
    return path


def _names(rows):
    return [f"x{place + 1}" for place in range(rows.shape[1])]


def _as_arrow(rows):
    columns = [pa.array(column, from_pandas=True) for column in np.ascontiguousarray(rows.T)]  # NaN becomes null
    return pa.table(columns, names=_names(rows))


def _as_vectors(rows):
    return pa.table({"embedding": pa.FixedSizeListArray.from_arrays(rows.astype(np.float32).ravel(), rows.shape[1])})
