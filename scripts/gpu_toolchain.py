"""Finds what building for a GPU needs, within seconds, and prints CMake's options for it.

cuBLAS, cuSPARSE, NCCL and NVTX come from PyTorch's wheels where those suit the toolkit. A machine
often has no other development files, and the timings then compare like with like.

Usage: gpu_toolchain.py FOLDER, into which it copies the wheels' headers.
"""

import importlib.util
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = ["cmake", "cc", "c++", "ar", "nvcc"]
MODULES = ["numpy", "pytest", "safetensors", "scipy"]


@dataclass(frozen=True)
class Component:
    name: str
    header: str
    all_headers: str  # a pattern
    library: str = ""
    variable: str = ""  # CMake's, for that library


COMPONENTS = [
    Component("cuBLAS", "cublas_v2.h", "cublas*", "cublas", "CUDA_cublas_LIBRARY"),
    Component("cuBLASLt", "cublasLt.h", "cublas*", "cublasLt", "CUDA_cublasLt_LIBRARY"),
    Component("cuSPARSE", "cusparse.h", "cusparse*", "cusparse", "CUDA_cusparse_LIBRARY"),
    Component("NCCL", "nccl.h", "nccl*", "nccl", "NCCL_LIBRARY"),
    Component("NVTX", "nvtx3/nvToolsExt.h", "nvtx3"),
]


def wheel_folders(toolkit_major: str) -> list[Path]:
    """Each has `include` and `lib`. A process can hold only one major version of CUDA."""
    nvidia = importlib.util.find_spec("nvidia")
    tops = (nvidia.submodule_search_locations or []) if nvidia else []
    folders = sorted(folder for top in tops for folder in Path(top).iterdir())
    suits = any(Path(folder, f"lib/libcudart.so.{toolkit_major}").exists() for folder in folders)
    return folders if suits else []


def take_from_wheel(component: Component, folders: list[Path], include: Path) -> Path | None:
    """Returns the library or, if it needs none, the folder. Only its own headers are copied, so
    that the wheel's runtime headers do not hide the toolkit's."""
    for folder in folders:
        libraries = sorted(folder.glob(f"lib/lib{component.library}.so*"))
        if (folder / "include" / component.header).exists() and (
            libraries or not component.library
        ):
            for source in (folder / "include").glob(component.all_headers):
                if source.is_dir():
                    shutil.copytree(source, include / source.name, dirs_exist_ok=True)
                else:
                    shutil.copyfile(source, include / source.name)
            return libraries[0] if component.library else folder
    return None


def build_error(header: str, library: str, toolkit: Path, include: Path) -> str:
    """The compiler's first complaint about a program that uses them."""
    flags = [f"-I{include}", f"-I{toolkit}/include", f"-L{toolkit}/lib64", f"-L{toolkit}/lib"]
    result = subprocess.run(
        [
            "c++",
            "-std=c++20",
            "-xc++",
            "-",
            "-xnone",
            *flags,
            *filter(None, [library]),
            "-o",
            include / "probe",
        ],
        input=f"#include <{header}>\nint main() {{}}\n",
        capture_output=True,
        text=True,
    )
    return result.stderr.strip().splitlines()[0] if result.returncode else ""


def find_options(include: Path) -> tuple[list[str], list[str]]:
    """CMake's options, and what is missing."""
    missing = [f"the program {name}" for name in PROGRAMS if not shutil.which(name)]
    missing += [f"the Python package {m}" for m in MODULES if not importlib.util.find_spec(m)]
    if not (nvcc := shutil.which("nvcc")) or not shutil.which("c++"):
        return [], missing
    toolkit = Path(nvcc).resolve().parents[1]
    version = subprocess.check_output([nvcc, "--version"], text=True)
    folders = wheel_folders(re.findall(r"release (\d+)", version)[0])
    if error := build_error("cuda_runtime_api.h", "-lcudart_static", toolkit, include):
        missing.append(f"the CUDA runtime ({error})")
    if not any((toolkit / "include" / place / "cub/cub.cuh").exists() for place in ["", "cccl"]):
        missing.append(f"CUB, in {toolkit}/include")

    options = [f"-DCUDAToolkit_ROOT={toolkit}", f"-DCMAKE_CXX_FLAGS=-I{include}"]
    run_path = set()
    for component in COMPONENTS:
        found = take_from_wheel(component, folders, include)
        library = str(found or f"-l{component.library}") if component.library else ""
        if error := build_error(component.header, library, toolkit, include):
            missing.append(f"{component.name}, in the toolkit or PyTorch's wheels ({error})")
        print(f"{component.name}: {found or 'not in a wheel'}", file=sys.stderr)
        if found and component.variable:
            options.append(f"-D{component.variable}={found}")
            run_path.add(str(found.parent))
    # It comes before the toolkit's folder, which may hold other versions under the same names.
    options.append(f"-DCMAKE_BUILD_RPATH={';'.join(sorted(run_path))}")
    if (include / "nccl.h").exists():
        options.append(f"-DNCCL_INCLUDE_DIR={include}")
    return options, missing


def main(include: Path) -> int:
    include.mkdir(parents=True, exist_ok=True)
    options, missing = find_options(include)
    for thing in missing:
        print(f"Missing: {thing}", file=sys.stderr)
    print("\n".join(options))
    return 1 if missing else 0


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve()))
