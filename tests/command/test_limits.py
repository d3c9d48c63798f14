"""Files that claim too much, end early or cannot be true are refused with little work."""

import bz2
import ctypes
import ctypes.util
import gzip
import io
import json
import os
import resource
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from safetensors.numpy import load_file, save_file

from harness import DATA, report, run, save_problem, train

# The sanitizers cannot start under a cap on addresses. They run tests/fuzz instead.
pytestmark = pytest.mark.unsanitized

FIT = f"{DATA} --threads 1 --hidden 4 --batch-size 16 --first-layer touched --checkpoint c"


def capped(memory=10**9):
    """The cap on CPU time ends a reader that works through a bomb, however busy the machine is."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (3, 3))

    return {"preexec_fn": set_limits}


def assert_refused_capped(flags, *phrases, **limits):
    message = run(flags, 2, **capped(**limits)).stderr
    for phrase in phrases:
        assert phrase in message


def npy_header(shape, dtype="<f4"):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": dtype, "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def deflated_zeros(start, megabytes):
    """Raw deflate data for `start` and then zeros, made without compressing them all."""
    packer = zlib.compressobj(wbits=-15)
    first, block = (
        packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (start, bytes(10**6))
    )
    return first + block * megabytes + packer.flush()


def save_archive(member, packed, claimed_size, method=zipfile.ZIP_DEFLATED, **others):
    """A CSR matrix in which one member's bytes and directory entry are as given."""
    members = {
        "format": np.array(b"csr"),
        "shape": [2, 3],
        "indptr": [0, 1, 1],
        "indices": [2],
        "data": [1.0],
    }
    with zipfile.ZipFile("x.npz", "w") as archive:
        for name, array in {**members, **others}.items():
            archive.writestr(f"{name}.npy", packed if name == member else npy(array))
        entry = archive.getinfo(f"{member}.npy")
        entry.compress_type, entry.file_size = method, claimed_size


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
def test_an_array_header_that_claims_too_much(pack):
    save_problem()
    for shape, dtype in [
        ((10**5, 10**5), "<f4"),
        ((2 * 10**9,), "<i8"),
        ((2**40, 2**40), "<f8"),
        ((10**9,), "<U9"),
        ((1,), "<U500000000"),
    ]:
        Path("bad").write_bytes(pack(npy_header(shape, dtype) + bytes(64)))
        for flags in "--data bad", "--data x.npz --labels bad":
            assert_refused_capped(flags, "bad: ")


def test_an_honest_matrix_beyond_memory():
    header = npy_header((10**9,))
    save_archive("data", deflated_zeros(header, 4000), len(header) + 4 * 10**9)
    assert_refused_capped("inspect x.npz", "x.npz", "needs 8.0 GB", "is available")
    sp.save_npz("x.npz", sp.coo_array((2 * 10**9, 5)))
    assert_refused_capped("inspect x.npz", "x.npz", "needs 16.0 GB")


def test_a_dense_array_takes_memory_for_its_nonzeros_alone():
    shape = (1000, 40_000)
    for order in False, True:
        array = np.lib.format.open_memmap("x.npy", "w+", "f4", shape, fortran_order=order)
        array[7, 39_999] = 2
        array.flush()
        assert json.loads(run("inspect x.npy --json", **capped(10**8)).stdout)["sum"] == 2
    np.save("x.npy", np.ones((1000, 15_000), bool))
    assert_refused_capped("inspect x.npy", "x.npy", "more than fits the memory", memory=10**8)


@pytest.mark.parametrize("member", ["format", "shape", "indptr", "indices", "data"])
def test_a_member_larger_than_its_header_says(member):
    honest = npy(
        {"format": np.array(b"csr"), "shape": [2, 3], "indptr": [0, 1, 1]}.get(member, [2])
    )
    save_archive(member, deflated_zeros(honest, 4000), len(honest))
    assert_refused_capped("inspect x.npz", f"member {member}.npy", "further bytes")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_member_smaller_than_its_header_says(method):
    header = npy_header((10**8,))
    packed = header if method == zipfile.ZIP_STORED else deflated_zeros(header, 0)
    save_archive("data", packed, len(header) + 4 * 10**8, method)
    assert_refused_capped("inspect x.npz", "data.npy", "more than the file holds")


def test_decompression_bombs():
    for start in npy_header((10**5, 10**6)), b"PK\x03\x04":
        Path("bomb").write_bytes(gzip.compress(start) + gzip.compress(bytes(10**7)) * 1000)
        assert_refused_capped("inspect bomb", "bomb: it expands more than 1000-fold")
    blank_lines = bz2.compress(b"\n" * 10**7) * 10_000
    for start in npy_header((10**5, 10**6), "|i1"), b"1 1:1\n":
        filling = blank_lines if start.startswith(b"1") else bz2.compress(bytes(10**7)) * 10_000
        Path("bomb").write_bytes(bz2.compress(start) + filling)
        assert_refused_capped("inspect bomb", "bomb: it expands more than 100000-fold")


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
def test_files_that_are_cut_short(pack):
    x, _ = save_problem()
    for content in Path("x.npz").read_bytes(), npy(x.toarray()):
        packed = pack(content)
        for length in 11, len(packed) // 2, len(packed) - 5, len(packed) - 1:
            Path("cut").write_bytes(packed[:length])
            assert_refused_capped("inspect cut", "cut", "cut short")


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress])
def test_compressed_files_with_a_wrong_checksum_or_a_tail(pack):
    packed = pack(npy(np.eye(9)))
    checksum = -8 if pack is gzip.compress else 10
    flipped = bytearray(packed)
    flipped[checksum] ^= 1
    for content in flipped, packed + b"what follows is no stream":
        Path("bad").write_bytes(content)
        assert_refused_capped("inspect bad", "bad: ", "is damaged")


def write_safetensors(header, data_bytes=0):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    Path("bad").write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate("bad", 8 + len(text) + data_bytes)


def linear_layer(features, weight_end=None):
    end = weight_end or 4 * features
    return {
        "layers.0.weight": {"dtype": "F32", "shape": [features, 1], "data_offsets": [4, end + 4]},
        "layers.0.bias": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
    }


BAD_HEADERS = {
    "ends before": lambda: (linear_layer(10**9), 64),
    "needs 8.0 GB": lambda: (linear_layer(2 * 10**9), 8 * 10**9 + 4),
    "overlap": lambda: ({**linear_layer(9), "x": linear_layer(9)["layers.0.weight"]}, 40),
    "out of range": lambda: (linear_layer(9, 1e300), 40),
    "nested too deeply": lambda: ('{"a":' + "[" * 10**6,),
    "description is damaged": lambda: ({"__metadata__": {"sparsetrain": "[" * 10**6}},),
    "its header needs": lambda: ('{"a":[' + "0," * 10**7 + "0]}",),
}


@pytest.mark.parametrize("phrase", BAD_HEADERS)
def test_model_headers(phrase):
    save_problem()
    write_safetensors(*BAD_HEADERS[phrase]())
    for flags in "inspect bad", "predict --data x.npz --model bad", f"{DATA} --init bad":
        assert_refused_capped(flags, "bad: ", phrase)


def checksum(content):
    library = ctypes.util.find_library("xxhash") or pytest.skip("libxxhash is absent")
    function = ctypes.CDLL(library).XXH3_64bits
    function.argtypes, function.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return f"xxh3:{function(content, len(content)):016x}"


def forge(path, changes):
    """Sets tensors, and fields named such as "position/steps", and puts the checksums right."""
    content = Path(path).read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.pop("__metadata__")
    key = "sparsetrain" if "sparsetrain" in metadata else "sparsetrain_checkpoint"
    description, tensors = json.loads(metadata[key]), load_file(path)
    for name, value in changes.items():
        if name in tensors:
            tensors[name] = value(tensors[name])
            continue
        *parents, field = name.split("/")
        place = description
        for parent in parents:
            place = place[parent]
        place[field] = value
    order = sorted(
        header.keys() - {"tensors_checksum"}, key=lambda name: header[name]["data_offsets"]
    )
    of_tensors = checksum(b"".join(tensors[name].tobytes() for name in order))
    if key == "sparsetrain":
        del description["description_checksum"]
        description["checksum"] = of_tensors
    else:
        tensors["tensors_checksum"] = np.frombuffer(of_tensors.encode(), np.uint8)
    text = json.dumps(description)
    save_file(tensors, path, {key: text, "description_checksum": checksum(text.encode())})


def filled(value):
    return lambda tensor: np.full_like(tensor, value)


IMPOSSIBLE_MODELS = [
    ("not 1099511627776", {"network/features": 2**40}),
    ("does not fit", {"network/hidden": [2**31 - 1]}),
    ("up to 1000 layers", {"network/hidden": [1] * 10**5}),
    ("out of range", {"network/features": 1e300}),
    ("negative variance", {"layers.0.norm.running_var": filled(-1)}),
]


@pytest.mark.parametrize(
    ("phrase", "changes"), IMPOSSIBLE_MODELS, ids=[case[0] for case in IMPOSSIBLE_MODELS]
)
def test_impossible_models(phrase, changes):
    save_problem()
    train("--hidden 4 --norm batch --epochs 0")
    forge("m", changes)
    assert_refused_capped("predict --model m --data x.npz", "m: ", phrase)


LAST_STEPS = "layers.0.weight.last_steps"
IMPOSSIBLE_CHECKPOINTS = [
    ("optimizer.history", {"optimizer.history": lambda records: records[:-1]}),
    ("optimizer.history", {"optimizer.history": filled(255)}),
    (LAST_STEPS, {LAST_STEPS: filled(5)}),
    (LAST_STEPS, {LAST_STEPS: filled(-(2**31))}),
    ("negative variance", {"layers.0.weight.second_moment": filled(-1)}),
    ("counters", {"counters/steps_done": -1}),
    ("counters", {"counters/batches_done": 2**31 - 1}),
    ("counters", {"counters/beta1_power": 2}),
    ("position", {"position/steps": -4}),
    ("position", {"position/planned_end": 3}),
    ("position", {"position/best_step": 5}),
    ("position", {"position/earlier_epochs": 2**63 - 1}),
    ("out of range", {"position/steps": None}),
    ("--beta2", {"training/beta2": 0}),
]


def test_impossible_checkpoints():
    save_problem()
    assert report(f"{FIT} --epochs 1 --model m")["steps"] == 4
    sound = Path("c").read_bytes()
    resume = f"{FIT} --epochs 3 --resume --model m"
    forge("c", {})
    run(resume, **capped())
    for phrase, changes in IMPOSSIBLE_CHECKPOINTS:
        Path("c").write_bytes(sound)
        forge("c", changes)
        for flags in resume, f"{DATA} --init c", "inspect c":
            assert_refused_capped(flags, "c: ", phrase)

    # These are impossible only for the fit that they claim to be of.
    for phrase, changes, flags in [
        ("position", {"position/planned_end": 9}, ""),
        ("position", {"position/tally/rows": 3}, ""),
        ("position", {"history.epochs": lambda table: table[:0]}, ""),
        ("tensors", {"settings": {}}, "--norm layer"),
    ]:
        Path("c").write_bytes(sound)
        forge("c", changes)
        assert_refused_capped(f"{resume} {flags}", "c: ", phrase)


def test_a_checkpoint_of_two_billion_steps_needs_no_history_of_them():
    save_problem()
    run(f"{DATA} --hidden 4 --first-layer dense --epochs 1 --checkpoint c --model m")
    steps = 2 * 10**9
    forge(
        "c",
        {
            "counters/steps_done": steps,
            "counters/batches_done": steps,
            "position/earlier_batches": steps - report("inspect c")["steps"],
        },
    )
    said = run(f"{DATA} --threads 1 --init c --first-layer touched", **capped()).stderr
    assert f"goes on from step {steps}" in said
