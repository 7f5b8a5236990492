"""Shrinking float32 vectors that come as one column, in uploads and in jobs."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks import servers
from benchmarks.data import MEDIA_TYPES, decode, eigenvalues_in, kept_file, table_file
from benchmarks.measuring import check_alike, timed
from benchmarks.report import FLAT, Row, under, within

WIDTH, SHRUNK = 768, 256
PARTS = 10
FIT = {"n_components": SHRUNK, "scaling": "none"}
_FLOAT32_TOLERANCE = 1e-5


def vector_column(plan):
    """From 768 float32 to 256, unscaled: a list column beside the same numbers as a matrix."""
    size = plan.sized(100_000)
    bodies = {"arrow": stream_file(size, 1).read_bytes(), "npy": table_file(size, WIDTH, "float32.npy").read_bytes()}
    with servers.ours() as server:
        fits = {kind: server.fit(body, MEDIA_TYPES[kind], **FIT) for kind, body in bodies.items()}
        fit = plan.race({kind: timed(request.send, eigenvalues_in) for kind, request in fits.items()}, rounds=3)
        model = fits["arrow"].json()
        sides = {
            "arrow": timed(_transform(server, model, bodies["arrow"], "arrow").send, _vectors_in),
            "npy": timed(_transform(server, model, bodies["npy"], "npy").send, lambda answer: decode(answer, "npy")),
        }
        transform = plan.race(sides, rounds=3, tolerance=_FLOAT32_TOLERANCE)
    for work, took in ("Fit", fit), ("Transform", transform):
        yield Row(f"{work} {size:,} vectors in Arrow", took["arrow"], "ours, `.npy`", took["npy"], "s", within(1.3))


def embeddings(plan):
    """From 768 float32 to 256, as one Arrow upload or a job over Parquet. A transform's peak covers the fit too."""
    size, found = plan.sized(100_000), {}
    for parts in 1, PARTS:
        stream = stream_file(size, parts)
        source = _part(size, 0).with_name(f"part-0[0-{parts - 1}].vectors.parquet")
        uploads, jobs = list(_by_upload(stream)), list(_by_job(source))
        for upload, job, tolerance in zip(uploads, jobs, (1e-9, _FLOAT32_TOLERANCE), strict=True):
            check_alike({"the upload": upload[-1], "the job": job[-1]}, tolerance)
        found[parts] = uploads + jobs
    for (work, seconds, peak, _), (_, fewer_seconds, fewer_peak, _) in zip(found[PARTS], found[1], strict=True):
        title, beside = f"{work} of {PARTS * size:,} vectors", f"{size:,} vectors"
        yield Row(title, seconds, beside, fewer_seconds, "s", within(12))
        yield Row(title, peak, beside, fewer_peak, "MB", under(500), FLAT)


def stream_file(size, parts):
    """The first Parquet files' vectors as one Arrow stream."""
    paths = [_part(size, seed) for seed in range(parts)]

    def write(file):
        with pa.ipc.new_stream(file, pyarrow.parquet.read_schema(paths[0])) as writer:
            for path in paths:
                writer.write_table(pyarrow.parquet.read_table(path), 10_000)

    return kept_file(f"{parts * size}x{WIDTH}/{parts}-parts.vectors.arrow", write)


def _part(size, seed):
    return table_file(size, WIDTH, "vectors.parquet", seed)


def _by_upload(stream):
    """For a fit and then a transform: its name, its seconds, the server's peak so far, and its answer."""
    with servers.ours(PCA_MAX_UPLOAD_BYTES=str(8 << 30)) as server:
        seconds, model = timed(server.fit(stream, MEDIA_TYPES["arrow"], **FIT).json)()
        yield "Uploaded fit", seconds, server.peak_mb, model["explained_variance"]
        seconds, scores = timed(_transform(server, model, stream, "arrow").send, _vectors_in)()
        yield "Uploaded transform", seconds, server.peak_mb, _digest(scores)


def _by_job(source):
    with servers.temporary_folder() as folder, servers.ours(PCA_JOB_ROOTS=f"{source.parent},{folder}") as server:
        seconds, job = timed(lambda: server.run_job("fit", source=str(source), **FIT))()
        model = server.request(f"/v1/models/{job['model_id']}").json()
        yield "Fit job", seconds, server.peak_mb, model["explained_variance"]
        options = {"source": str(source), "destination": str(folder), "model": model["id"], "dtype": "float32"}
        seconds, _ = timed(lambda: server.run_job("transform", **options))()
        yield "Transform job", seconds, server.peak_mb, _digest(_matrix(pyarrow.parquet.read_table(folder)))


def _transform(server, model, body, kind):
    return server.request(f"/v1/models/{model['id']}/transform?dtype=float32&format={kind}", body, MEDIA_TYPES[kind])


def _vectors_in(answer):
    return _matrix(pa.ipc.open_stream(answer).read_all())


def _matrix(table):
    return np.concatenate([chunk.flatten() for chunk in table["embedding"].chunks]).reshape(-1, SHRUNK)


def _digest(scores):
    """Every hundredth row, which spares holding a gigabyte for each side."""
    return scores[::100].copy()
