"""What nvcc made of the table's kernels. The source alone does not decide how wide an access is."""

import os
import re
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

import nvidia
import pytest

# For packs of four floats: the fewest 128-bit loads and stores, and the most 32-bit stores, which
# are of a row's last step, a bias or a measure.
KERNELS = {
    "update_table_kernel": (4, 3, 1),
    "gather_short_kernel": (8, 1, 0),
    "gather_long_kernel": (4, 1, 0),
    "sum_chunks_kernel": (1, 2, 1),
    "store_table_kernel": (1, 1, 0),
    "measure_table_kernel": (2, 0, 2),
    "catch_up_kernel": (3, 1, 1),
    "read_rows_kernel": (3, 1, 0),
    "update_kernel": (4, 3, 0),
    "update_outputs_kernel": (4, 3, 5),
}


@cache
def accesses(architecture):
    """For each kernel's mangled name, a count of such as ("STG", "128")."""
    (tools,) = {path.parent for top in nvidia.__path__ for path in Path(top).glob("*/bin/nvdisasm")}
    listing = subprocess.run(
        [tools / "cuobjdump", "-sass", "-arch", f"sm_{architecture}", os.environ["CUDA_MODULE"]],
        env={"PATH": str(tools)},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    kernels = {}
    for function in listing.split("Function : ")[1:]:
        found = re.findall(r"\b(LDG|STG)\.E(?:\.(128|64|U16|U8))?", function)
        kernels[function.split()[0]] = Counter((kind, bits or "32") for kind, bits in found)
    return kernels


@pytest.mark.parametrize("architecture", ["75", "90"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_rows_move_128_bits_at_a_time(kernel, architecture):
    if architecture not in re.findall(r"\d+", os.environ["CUDA_ARCHITECTURES"]):
        pytest.skip(f"this build has no code for sm_{architecture}")
    loads, stores, narrow_stores = KERNELS[kernel]
    variants = {
        name: counts
        for name, counts in accesses(architecture).items()
        if f"{len(kernel)}{kernel}ILi4E" in name
    }
    assert variants
    for name, counts in variants.items():
        widths = ["128", "64"] if "Bf16" in name else ["128"]  # of four floats, or four bf16
        assert sum(counts["LDG", bits] for bits in widths) >= loads
        assert sum(counts["STG", bits] for bits in widths) >= stores
        assert counts["LDG", "U16"] == counts["STG", "U16"] == 0
        assert counts["STG", "32"] <= narrow_stores
