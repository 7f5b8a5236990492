"""SciPy's .npz, and MatrixMarket."""

import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from app.errors import InvalidInput, ServiceError, TooLarge
from app.settings import Limits
from app.tables.table import ColumnSelection
from tests.tables.support import read
from tests.tables.test_formats import as_npy, saved
from tests.tables.test_typed_columns import blocks, opened

DENSE = np.random.default_rng(0).poisson(0.3, size=(12, 8)) * 1.5
SQUARE = DENSE[:8] + DENSE[:8].T
REAL = b"%%MatrixMarket matrix coordinate real general\n"


def as_npz(matrix):
    return saved(lambda out: scipy.sparse.save_npz(out, matrix))


def as_mtx(matrix, **options):
    return saved(lambda out: scipy.io.mmwrite(out, matrix, **options))


def npz_of(**changes):
    arrays = {"format": b"csr", "shape": [2, 3], "data": [1.0, 2.0], "indices": [0, 2], "indptr": [0, 1, 2]} | changes
    return saved(lambda out: np.savez(out, **arrays))


def claiming_more_values():
    def write(out):
        with zipfile.ZipFile(out, "w") as archive:
            for name, array in ("format", b"csr"), ("shape", [2, 3]), ("data", [1.0]):
                archive.writestr(f"{name}.npy", as_npy(array).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }"))

    return saved(write)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        *(
            (as_npz(scipy.sparse.coo_array(DENSE).asformat(kind)), DENSE)
            for kind in ("csr", "csc", "coo", "bsr", "dia")
        ),
        (as_npz(scipy.sparse.csr_matrix(DENSE > 0)), DENSE > 0),
        (npz_of(data=np.int8([100, 100]), indices=[2, 2], indptr=[0, 2, 2]), [[0, 0, 200], [0, 0, 0]]),
        (npz_of(format=b"dia", data=[[1.0, 2.0]] * 3, offsets=[2**31 - 1, 0, -7]), [[1, 0, 0], [0, 2, 0]]),
        (as_mtx(scipy.sparse.coo_array(DENSE), comment="counts"), DENSE),
        (as_mtx(scipy.sparse.coo_array(DENSE.astype(int))), DENSE.astype(int)),
        (as_mtx(scipy.sparse.coo_array(DENSE), field="pattern"), DENSE > 0),
        (as_mtx(scipy.sparse.coo_array(SQUARE), symmetry="symmetric"), SQUARE),
        (as_mtx(DENSE), DENSE),
        (as_mtx(SQUARE, symmetry="symmetric"), SQUARE),
        (as_mtx(np.tril(SQUARE) - np.triu(SQUARE), symmetry="skew-symmetric"), np.tril(SQUARE) - np.triu(SQUARE)),
        (REAL + b"\r\n1 2 2\r\n1 2 3\r\n\r\n 1\t2 -.5e1 \r", [[0, -2]]),
    ],
    ids=lambda value: "",
)
def test_a_matrix_is_read_as_its_dense_twin(body, expected):
    np.testing.assert_array_equal(read(body).values, expected)
    np.testing.assert_array_equal(read(body, transpose=True).values, np.transpose(expected))


def test_sparse_blocks_are_sized_by_their_entries(monkeypatch):
    monkeypatch.setattr("app.tables.readers.matrix._BLOCK_ENTRIES", 3)
    table = opened(as_npz(scipy.sparse.csc_array(DENSE)))
    assert table.is_sparse
    for places in range(8), [5, 1]:
        parts = blocks(table, ColumnSelection({f"x{n + 1}": n for n in places}, {"x3": 2}, sparse=True))
        assert all(block.values.nnz <= 3 or block.values.shape[0] == 1 for block in parts)
        np.testing.assert_array_equal(
            scipy.sparse.vstack([block.values for block in parts]).toarray(), DENSE[:, places]
        )
        assert [cell for block in parts for cell in block.labels["x3"]] == list(map(str, DENSE[:, 2]))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (saved(lambda out: np.savez(out, rows=DENSE)), "'rows', and not a sparse matrix.*numpy.save"),
        (npz_of(data=np.array([1, None])), "'data.npy' is not the array of numbers"),
        (claiming_more_values(), "'data.npy' is not the array of numbers"),
        (npz_of(data=[1j, 2]), "complex"),
        (npz_of(indices=[0, 3]), "indices must be < 3"),
        (npz_of(indptr=[0, 900, 0]), "non-decreasing"),
        (npz_of(indices=[0] * 100), "more indexes"),
        (npz_of(shape=[2, 3, 4]), "shape"),
        (npz_of()[:-30], "cannot be read as SciPy's .npz"),
        (REAL.replace(b"real", b"complex") + b"2 2 1\n1 1 3 4\n", "complex"),
        (REAL + b"% a comment\n2 2 2\n1 1 3\n1 2 2,5\n", "line 5, '1 2 2,5'"),
        (REAL + b"2 2 1\n1 1 3 4\n", "line 3"),
        (REAL + b"2 2 1\n1 1 3e", "line 3"),
        (REAL.replace(b"real", b"integer") + b"2 2 1\n1 1 3.5\n", "line 3"),
        (REAL + b"2 2 1\n3 1 3\n", "out of bounds"),
        (REAL + b"2 2 2\n1 1 3\n", "Truncated"),
        (REAL + b"0 2 0\n", "shape"),
        (REAL.replace(b"general", b"symmetric") + b"2 2 2\n2 1 7\n1 2 7\n", "one triangle"),
        (REAL.replace(b"general", b"symmetric") + b"3 2 1\n3 1 7\n", "not square"),
        (b"%%MatrixMarket matrix array real symmetric\n2 2\n1\n", "one triangle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_matrix_is_refused_with_its_cause(body, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(body)


@pytest.mark.parametrize(
    ("body", "options", "limit"),
    [
        (REAL + b"5 2000000000 1\n1 1 3\n", {}, "COLUMNS"),
        (REAL + b"500000 5 1\n1 1 3\n", {"transpose": True}, "COLUMNS"),
        (REAL + b"4000000000000 5 1\n1 1 3\n", {}, "CELLS"),
        (REAL + b"5 5 4000000000000\n1 1 3\n", {}, "CELLS"),
        (b"%%MatrixMarket matrix array real general\n50000 50000\n1\n", {}, "CELLS"),
        (npz_of(format=b"csc", shape=[10**12, 2]), {}, "CELLS"),
        (as_npz(scipy.sparse.csr_array(DENSE)), {"limits": Limits(max_cells=12)}, "CELLS"),
        (
            as_npz(scipy.sparse.csr_array(np.ones((100, 100)))),
            {"limits": Limits(max_upload_bytes=10**5)},
            "UPLOAD_BYTES",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_that_claims_too_much_is_refused(body, options, limit):
    with pytest.raises(TooLarge, match=f"PCA_MAX_{limit}"):
        read(body, **options)


@pytest.mark.parametrize("shape", [(1000, 100_000), (5000, 5000), (100_000_000, 1000)])
def test_a_large_shape_with_few_entries_is_refused(shape):
    matrix = scipy.sparse.coo_array(([1.0, 2, 5], ([0, 1, 2], [0, 1, 0])), shape)
    for body in as_mtx(matrix), as_npz(matrix):
        with pytest.raises(InvalidInput, match="nearly all of them are empty"):
            read(body)


def test_a_few_sparse_rows_can_be_scored_however_wide():
    body, names = as_npz(scipy.sparse.coo_array(([1.0], ([0], [7])), (2, 20_000))), range(1, 20_001)
    assert read(body, features=[f"x{n}" for n in names], for_model=True).values.sum() == 1


def test_a_very_sparse_matrix_is_not_filled_out():
    table = opened(as_npz(scipy.sparse.eye_array(20_000, format="csr")))
    assert sum(block.values.nnz for block in blocks(table, ColumnSelection({"x1": 0}, sparse=True))) == 1
    with pytest.raises(TooLarge, match="Filling out 20,000 stored entries"):
        blocks(table, ColumnSelection({"x1": 0}))


@pytest.mark.parametrize(
    "whole", [as_npz(scipy.sparse.csr_array(DENSE[:2])), as_mtx(scipy.sparse.coo_array(DENSE[:2]))], ids=["npz", "mtx"]
)
def test_a_damaged_file_is_read_or_refused_and_never_ends_the_process(whole):
    refusals = 0
    for place in range(50, len(whole)):
        for body in whole[:place], whole[:place] + bytes([whole[place] ^ 0x21]) + whole[place + 1 :]:
            try:
                read(body)
            except ServiceError:
                refusals += 1
    assert refusals > len(whole) - 50
