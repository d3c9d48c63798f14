"""Every way that SciPy and NumPy save a matrix loads as they read it; all else is refused."""

import bz2
import gzip
import io
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from harness import DATA, assert_refused, report, run, save_problem, shared, train

LAYOUTS = ["csr", "csc", "coo", "bsr", "dia"]
TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", "g"]
PACKERS = {"gzip": gzip.compress, "bzip2": bz2.compress}


@pytest.fixture
def x():
    return save_problem()[0]


def assert_reads_as(expected, path="x.npz", **options):
    run(f"convert {path} out.npz", **options)
    found = sp.load_npz("out.npz")
    if not sp.issparse(expected):
        expected = np.reshape(expected, (len(expected), -1)).astype(np.float32)
    expected = sp.csr_array(expected, dtype=np.float32, copy=True)
    expected.sum_duplicates()
    expected.eliminate_zeros()
    assert found.shape == expected.shape
    for member in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(found, member), getattr(expected, member))


def typed(values, dtype):
    """Small whole numbers, negative ones too where the type has them."""
    return np.where(values == 0, 0, np.ceil(4 * values) - 2 * (np.dtype(dtype).kind != "u")).astype(
        dtype
    )


def diagonals(x):
    """SciPy warns of this many."""
    with warnings.catch_warnings(action="ignore"):
        return x.todia()


def in_layout(x, layout):
    if layout == "bsr":
        return x.tobsr((3, 2))
    return diagonals(x) if layout == "dia" else x.asformat(layout)


def edit_members(**changes):
    with np.load("x.npz") as archive:
        members = {**archive, **changes}
    np.savez("x.npz", **{name: array for name, array in members.items() if array is not None})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(x, layout):
    for kind, compressed in [(sp.csr_matrix, True), (sp.csr_array, False)]:
        sp.save_npz("x.npz", in_layout(kind(x), layout), compressed)
        assert_reads_as(x)
    for index_type in ["i8", ">i4"]:
        with np.load("x.npz") as archive:
            names = {"indices", "indptr", "row", "col", "coords", "offsets"} & set(archive)
            indices = {name: archive[name].astype(index_type) for name in names}
            edit_members(**indices, data=np.asfortranarray(archive["data"]))
        assert_reads_as(x)


@pytest.mark.parametrize(
    "layout", ["csr", *(pytest.param(name, marks=pytest.mark.unsanitized) for name in LAYOUTS[1:])]
)
def test_value_types(x, layout):
    for dtype in TYPES:
        matrix = sp.csr_array((typed(x.data, dtype), x.indices, x.indptr), x.shape)
        sp.save_npz("x.npz", in_layout(matrix, layout))
        assert_reads_as(sp.load_npz("x.npz"))


@pytest.mark.parametrize("length", [3, 9])
def test_diagonals_narrower_or_wider_than_the_matrix(length):
    stored = np.arange(1.0, 1 + 5 * length).reshape(5, length)
    matrix = sp.dia_array((stored, [2, -3, 0, 5, -1]), (4, 6))
    sp.save_npz("x.npz", matrix)
    assert_reads_as(matrix.toarray())


def test_blocks_that_repeat_out_of_order():
    matrix = sp.bsr_array((np.arange(-6.0, 18).reshape(4, 2, 3), [1, 0, 1, 0], [0, 3, 4]), (4, 6))
    sp.save_npz("x.npz", matrix)
    assert_reads_as(matrix.toarray())


@pytest.mark.parametrize("kind", [sp.csr_array, sp.coo_array])
def test_a_sparse_vector_is_one_column(kind):
    vector = np.array([0, 2, 0, 0, -1.5, 0])
    sp.save_npz("x.npz", kind(vector))
    assert_reads_as(vector)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_matrix_large_enough_for_threads(layout):
    """Only the last rows are out of order, and only the first hold a zero."""
    rows, length = 2200, 1000
    indices = np.tile(np.arange(length, dtype=np.int32), rows)
    indices[-3 * length :] = np.random.default_rng(0).integers(length, size=3 * length)
    values = np.resize(np.arange(1, 98, dtype=np.float32), indices.size)
    values[5] = 0
    matrix = sp.csr_array((values, indices, np.arange(rows + 1) * length), (rows, length))
    sp.save_npz("x.npz", matrix.asformat(layout), compressed=layout == "csr")
    assert_reads_as(matrix)


def test_each_lone_flaw_in_sorted_rows_is_found():
    for indices, values in [
        ([0, 2, 2, 1], [1, 2, 3, 4]),
        ([1, 0, 2, 3], [1, 2, 3, 4]),
        ([0, 1, 2, 0], [1, 2, 3, -0.0]),
        ([0, 1, 2, 2], [1e-45, 2, 3e38, 4]),
    ]:
        matrix = sp.csr_array((np.float32(values), indices, [0, 0, 3, 3, 4, 4]), (5, 4))
        sp.save_npz("x.npz", matrix)
        assert_reads_as(matrix)


@pytest.mark.parametrize("order", ["C", "F"])
def test_dense_types_and_byte_orders(x, order):
    for dtype in [*TYPES, "f2", ">i2", ">u4", ">i8", ">f2", ">f4", ">f8"]:
        np.save("x.npy", np.asarray(typed(x.toarray(), dtype), order=order))
        assert_reads_as(np.load("x.npy"), "x.npy")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_dense_versions_and_vectors(x, version):
    for array in x.toarray(), x.data:
        with open("x.npy", "wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        assert_reads_as(array, "x.npy")


def test_every_finite_float16():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    np.save("x.npy", np.tile(halves[np.isfinite(halves)], (3, 1)))
    assert_reads_as(np.load("x.npy"), "x.npy")


def test_dense_arrays_that_cannot_be_features():
    for phrase, array in {
        "row 1, column 0 is NaN": np.array([[1, 0], [np.nan, 0]], "f2"),
        "row 0, column 1 is infinite": np.array([[1, -np.inf], [0, 0]], "f2", order="F"),
        "x.reshape(len(x), -1)": np.ones((2, 3, 4)),
        "its shape is ()": np.array(1.0),
        "(0, 3)": np.ones((0, 3)),
        "complex": np.ones((2, 2), complex),
        "records": np.ones(2, [("a", "f4")]),
        "numpy.save(path, numpy.array(list(y)))": np.array(["a", "b"], object),
    }.items():
        np.save("x.npy", array)
        assert_refused("--data x.npy", "x.npy", phrase)


@pytest.mark.parametrize("dtype", ["<U", ">U", "S"])
def test_text_arrays_name_classes(dtype):
    _, y = save_problem()
    names = ["a b", "é€", "\N{GRINNING FACE}"]
    np.save(
        "y.npy",
        np.array([name.encode() for name in names] if dtype == "S" else names, dtype + "9")[y],
    )
    train("--hidden none --epochs 0")
    header = run("predict --model m --data x.npz").stdout.splitlines()[0]
    assert header == ",".join(["class", *(f"p({name})" for name in names)])


@pytest.mark.parametrize("compression", PACKERS)
def test_compressed_files(x, compression):
    np.save("x.npy", x.toarray())
    pack = PACKERS[compression]
    for path in "x.npz", "x.npy":
        content = Path(path).read_bytes()
        # As parallel compressors and tapes leave it.
        joined = b"".join(pack(content[i : i + 999]) for i in range(0, len(content), 999)) + bytes(
            9
        )
        for packed in pack(content), joined:
            Path("packed").write_bytes(packed)
            assert_reads_as(x, "packed")
    assert compression in report("inspect packed")["format"]


def test_gzip_members_with_names_across_many_buffers():
    array = np.random.default_rng(0).random((3000, 60), np.float32)
    np.save("x.npy", array)
    content = Path("x.npy").read_bytes()
    packed = io.BytesIO()
    for start in range(0, len(content), 200):
        with gzip.GzipFile("n" * 400, "wb", fileobj=packed) as member:
            member.write(content[start : start + 200])
    Path("packed").write_bytes(packed.getvalue())
    assert_reads_as(array, "packed")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_pipes(x, pack):
    np.save("x.npy", x.toarray())
    for path in "x.npz", "x.npy":
        piped = pack(Path(path).read_bytes()).decode("latin-1")
        assert_reads_as(x, "/dev/stdin", input=piped, encoding="latin-1")


def test_numpy_reads_the_dense_array_that_convert_writes():
    x, _ = save_problem(rows=300, features=500, density=0.01)
    run("convert x.npz out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), x.toarray(), strict=True)


@pytest.mark.parametrize("dtype", [float, bool])
def test_unsorted_and_repeated_entries(x, dtype):
    random = np.random.default_rng(0)
    rows, columns = random.integers(x.shape, size=(3000, 2)).T
    rows[:1000] = 7
    values = random.integers(-2, 3, size=3000).astype(dtype)
    matrices = [sp.coo_array((values, (rows, columns)), x.shape)]
    for kind, major, minor, extent in [
        (sp.csr_array, rows, columns, x.shape[0]),
        (sp.csc_array, columns, rows, x.shape[1]),
    ]:
        order = np.argsort(major, kind="stable")
        offsets = np.searchsorted(major[order], np.arange(extent + 1))
        matrices.append(kind((values[order], minor[order], offsets), x.shape))
    for matrix in matrices:
        assert not matrix.has_canonical_format
        sp.save_npz("x.npz", matrix)
        assert_reads_as(matrix.toarray())


@pytest.mark.parametrize("order", ["C", "F"])
def test_coords_member_and_unicode_format(x, order):
    sp.save_npz("x.npz", x.tocoo())
    coords = np.array(x.nonzero(), order=order)
    edit_members(row=None, col=None, coords=coords, format=np.array("coo"))
    assert_reads_as(x)


def test_a_matrix_of_zeros(x):
    sp.save_npz("x.npz", sp.coo_array(x.shape))
    assert_reads_as(0 * x)


def changed(array, position, value, dtype=None):
    copy = array.astype(dtype or array.dtype)
    copy[position] = value
    return copy


BAD_MEMBERS = {
    "entry 5 has column 40": lambda x: {"indices": changed(x.indices, 5, 40)},
    "entry 5 has column -1": lambda x: {"indices": changed(x.indices, 5, -1)},
    "column 4294967297": lambda x: {"indices": changed(x.indices, 5, 2**32 + 1, "i8")},
    "to integers": lambda x: {"indices": x.indices.astype(float)},
    "entry 3 is 1, but offsets must ascend": lambda x: {"indptr": changed(x.indptr, 3, 1)},
    "entry 60 is 9999": lambda x: {"indptr": changed(x.indptr, 60, 9999)},
    "indptr.npy: its shape is (60,)": lambda x: {"indptr": x.indptr[1:]},
    "call for (480)": lambda x: {"indices": x.indices[1:]},
    "no member data.npy": lambda x: {"data": None},
    "is NaN": lambda x: {"data": changed(x.data, 9, np.nan)},
    "too large for float32": lambda x: {"data": changed(x.data, 9, 1e300, "f8")},
    "complex numbers": lambda x: {"data": x.data * 1j},
    "pickled": lambda x: {"data": x.data.astype(object)},
    "3-dimensional": lambda x: {"shape": np.array([60, 4, 10])},
    "(0, 40)": lambda x: {"shape": np.array([0, 40])},
    "(60, 3000000000)": lambda x: {"shape": np.array([60, 3 * 10**9])},
    "x.tocsr()": lambda x: {"format": np.array(b"lil")},
    "not (diagonals, length)": lambda x: {"format": np.array(b"dia")},
    "tile (60, 40)": lambda x: {"format": np.array(b"bsr"), "data": np.ones((1, 7, 2))},
    "not numpy.savez": lambda x: {"format": None, "indptr": None},
}


@pytest.mark.parametrize("phrase", BAD_MEMBERS)
def test_bad_members(phrase):
    x, _ = save_problem()
    edit_members(**BAD_MEMBERS[phrase](x))
    assert_refused(DATA, "x.npz", phrase)


def test_a_bad_value_is_placed():
    x, _ = save_problem()
    x = x.tolil()
    x[17, 23] = np.inf
    sp.save_npz("x.npz", x.tocsc())
    assert_refused(DATA, "row 17, column 23")


def test_files_of_the_wrong_kind():
    save_problem()
    Path("empty").touch()
    Path("cut.npz").write_bytes(Path("x.npz").read_bytes()[:900])
    assert_refused("--data y.npy --labels x.npz", "y.npy", "swapped")
    assert_refused("--data absent --labels y.npy", "absent", "No such file")
    assert_refused("--data . --labels y.npy", "a folder")
    assert_refused("--data empty --labels y.npy", "is empty")
    assert_refused("--data cut.npz --labels y.npy", "cut.npz", "cut short")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_flipped_bit_fails_the_checksum(x, method):
    with zipfile.ZipFile("x.npz") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("x.npz", "w", method, compresslevel=0) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    content = bytearray(Path("x.npz").read_bytes())
    content[content.index(x.data.tobytes()) + 8] ^= 1
    Path("x.npz").write_bytes(content)
    assert_refused(DATA, "data.npy", "CRC")


def test_a_network_beyond_memory_is_refused_with_figures():
    save_problem()
    edit_members(shape=np.array([60, 2 * 10**9]))
    assert_refused(f"{DATA} --hidden 4096", "needs 131.1 TB", "is available", "--hidden")


def test_files_that_others_saved():
    table = shared("formats/expected.tsv")
    refusals = {
        "gendare_20170120_data.npz": "not numpy.savez",
        "py2-objarr.npy": "pickled",
        "matrix_coordinate_complex_general.mtx": "complex",
        "invalid_indices_out_of_range_1.mtx": "the declared size",
    }
    for line in table.read_text().splitlines()[1:]:
        name, *expected = line.split("\t")
        path = table.with_name(name)
        if expected[0].startswith("refused"):
            assert_refused(f"inspect {path}", name, refusals.pop(name))
            continue
        found = report(f"inspect {path}")
        assert [found[key] for key in ("rows", "columns", "nonzeros")] == [
            *map(int, expected[:3])
        ], name
        run(f"convert {path} out.npz")
        values = sp.load_npz("out.npz").data.astype(float)
        for total in found["sum"], values.sum():
            assert abs(total - float(expected[3])) <= 1e-6 * abs(values).sum(), name
        if path.suffix in (".npz", ".npy"):
            with warnings.catch_warnings(action="ignore"):  # NumPy remarks on Python 2's headers.
                assert_reads_as((np.load if path.suffix == ".npy" else sp.load_npz)(path), path)
    assert not refusals
