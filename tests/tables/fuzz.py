"""Coverage-guided fuzzing of the readers: `make fuzz`. It is no part of the test run, but what it finds is."""

import gzip
import sys
from pathlib import Path

import numpy as np

OPTIONS = [
    *[{}] * 4,
    {"transpose": True},
    {"header": True},
    {"header": False},
    {"skip_rows": 1},
    {"header_rows": 2},
    {"skip_footer": 1},
    {"header_rows": 2, "transpose": True},
    {"ignore_columns": ["a"], "transpose": True},
    {"delimiter": " "},
    {"decimal": ","},
    {"thousands": ","},
    {"na_values": ["-200", "?"]},
    {"features": ["a", "b"]},
    {"features": ["a", "b"], "for_model": True},
    {"features": ["x1", "x2"], "for_model": True},
    {"encoding": "latin-1"},
]


def check(data):
    """Any bytes are read or refused by name, and text reads the same by either reader, however it is cut."""
    from app.errors import ServiceError
    from tests.tables.support import LIMITS, read

    def attempt(**more):
        try:
            return read(data[1:], limits=limits, **options, **more)
        except ServiceError:
            return None

    limits = LIMITS.model_copy(update={"max_upload_bytes": 1 << 22, "max_cells": 1 << 18})
    options = OPTIONS[data[0] % len(OPTIONS)] if data else {}
    attempt()
    if "transpose" not in options:
        careful, quick = attempt(piece_bytes=1 << 20, small_bytes=1 << 20), attempt(piece_bytes=len(data) // 3 + 1)
        assert (careful is None) == (quick is None)
        if careful:
            np.testing.assert_array_equal(careful.values, quick.values)
            assert careful.labels == quick.labels


def seeds():
    import pyarrow as pa

    from tests.tables.test_formats import as_arrow, as_npy, as_parquet
    from tests.tables.test_layout import TWINS

    table = pa.table({"a": [1.5, None], "b": [1, 2], "site": pa.array(["x", "y"]).dictionary_encode()})
    yield from (text.encode() for text, _ in TWINS.values())
    yield from (
        as_parquet(table),
        as_arrow(table, compression="zstd"),
        as_arrow(table, pa.ipc.new_file),
        as_npy(np.eye(2)),
    )
    yield from (b'{"columns":["a","b"],"data":[[1,2],[3,null]],"labels":{"s":["x","y"]}}', b"[[1,2],[3,4]]")
    yield from (b'id,e\nx,"[1,2.5]"\ny,\n', b"x|[1. 2.]\ny|[nan 3.]\n")
    yield from (b'{"a":1,"b":2}\n{"a":3,"b":"x"}\n', b'a;b\n"1.200,5 \xe2\x82\xac";"x\ny"\n', gzip.compress(b"1,2\n"))


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["app"]):
        pass
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(b"\0" + seed)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
