"""What the GPU check runs: shell scripts with time limits, in stages, the most valuable first."""

import shlex
import sys
from dataclasses import dataclass

PACK = "build/gpu-pack"
WORK = "build/gpu-check"
PROGRAM = f"{WORK}/sparsetrain"
TESTS = f"{WORK}/tests/backend/cuda"
WORKLOADS = f"{WORK}/workloads"
PRECISIONS = "fp32 tf32 bf16 fp16"
PYTHON = shlex.quote(sys.executable)
PYTEST = f"SPARSETRAIN={PROGRAM} {PYTHON} -m pytest -q -p no:cacheprovider"
REPLACED_PACKAGES = "hwy fmt nlohmann_json CLI11 tomlplusplus Eigen3 BZip2 GTest PkgConfig"


@dataclass(frozen=True)
class Part:
    name: str
    seconds: float  # on 16 cores
    script: str
    is_needed: bool = False  # by the parts after it
    results: str = ""  # a file that it keeps up to date, for the report


def toolchain() -> Part:
    script = f"""
        test -d {PACK} || {{ echo "{PACK} is missing: run scripts/gpu-pack first"; exit 1; }}
        mkdir -p {WORK}
        {PYTHON} scripts/gpu_toolchain.py {WORK}/wheel-headers >{WORK}/cmake-options
        cmake --version; nvcc --version
    """
    return Part("toolchain", 20, script, is_needed=True)


def build(architecture: str, seconds: float, targets: str = "") -> Part:
    ignored = " ".join(
        f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in REPLACED_PACKAGES.split()
    )
    script = f"""
        mapfile -t options <{WORK}/cmake-options
        for archive in {PACK}/*.tar; do
          name=$(basename "$archive" .tar)
          mkdir -p {WORK}/sources/$name
          tar -xf "$archive" -C {WORK}/sources/$name --strip-components=1 \\
            --skip-old-files --no-same-owner
          options+=("-DFETCHCONTENT_SOURCE_DIR_${{name^^}}=$PWD/{WORK}/sources/$name")
        done
        export CMAKE_POLICY_VERSION_MINIMUM=3.5 CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
        if command -v ninja >/dev/null; then export CMAKE_GENERATOR=Ninja; fi
        zlib=$PWD/{WORK}/sources/zlib
        if [[ ! -f $zlib/libz.a ]]; then
          (cd "$zlib" && cc -O2 -fPIC -w -c adler32.c crc32.c deflate.c inf*.c trees.c zutil.c)
          ar rcs "$zlib/libz.a" "$zlib"/*.o
        fi
        cmake -S . -B {WORK} -Wno-dev -Wno-deprecated --log-level=WARNING "${{options[@]}}" \\
          {ignored} "-DZLIB_INCLUDE_DIR=$zlib" "-DZLIB_LIBRARY=$zlib/libz.a" \\
          -DCMAKE_CUDA_ARCHITECTURES={shlex.quote(architecture)} \\
          -DSPARSETRAIN_{{CUDA_DOUBLE,BENCHMARKS,INSTALL,MPI,PARQUET,PYTHON_MODULE}}=OFF
        cmake --build {WORK} --target sparsetrain_command {targets}
    """
    return Part(f"build {targets}".strip(), seconds, script, is_needed=True)


def devices() -> Part:
    """Tests would skip without a GPU, which must not pass for success."""
    script = f"""
        {PROGRAM} devices | tee {WORK}/devices
        if command -v nvidia-smi >/dev/null; then nvidia-smi; fi
        grep -q '^GPU' {WORK}/devices
    """
    return Part("devices", 15, script, is_needed=True)


def main_job(name: str, seconds: float) -> Part:
    settings = f"SPARSETRAIN_SLOW_TESTS=1 SPARSETRAIN_SHARED=$PWD/{PACK}"
    test = f"tests/command/test_main_job.py -k {name}"
    return Part(f"main job, {name}", seconds, f"{settings} {PYTEST} -s {test}")


def timings(workloads: str, factor: int, seconds: float) -> Part:
    folder = f"{WORK}/timings-{workloads.replace(' ', '-')}-{factor}"
    script = f"""
        rm -rf {folder}
        PYTHONPATH=$PWD {PYTHON} -m benchmarks.training.benchmark \\
          --program {PROGRAM} --workloads {WORKLOADS} \\
          --results {folder} --device cuda --parts speed --peers torch --validate \\
          --only {workloads} --batch-factors {factor} --rounds 1 --no-chart >/dev/null
    """
    return Part(
        f"timings, {workloads}, {factor}x batch", seconds, script, results=f"{folder}/results.md"
    )


def nccl_script(ranks: int, mode: str) -> str:
    """NCCL refuses two ranks on one card unless they seem to be on different hosts."""
    return f"""
        rm -f {WORK}/nccl-id
        ranks=()
        for rank in $(seq 0 {ranks - 1}); do
          shared=(NCCL_HOSTID=rank$rank NCCL_SOCKET_IFNAME=lo NCCL_NET=Socket)
          if (($({PROGRAM} devices | grep -c '^GPU') >= {ranks})); then shared=(); fi
          env NCCL_DEBUG=WARN "${{shared[@]}}" \\
            {TESTS}/nccl_rank $rank {ranks} {WORK}/nccl-id {mode} &
          ranks+=($!)
        done
        failed=0
        for rank in "${{ranks[@]}}"; do wait $rank || failed=1; done
        exit $failed
    """


def parity_script(data: str) -> str:
    """Every precision, on layers that fill tensor cores' tiles and on some that do not."""
    return f"""
        parity() {{
          echo "$*"
          {PROGRAM} parity --device cuda --data {data}/$1.npz --labels {data}/$2 "${{@:3}}"
        }}
        failed=0
        parity text text.npy || failed=1
        parity recsys recsys-labels.npz --hidden 128 --norm batch --batch-size 32 || failed=1
        for precision in {PRECISIONS}; do
          parity narrow narrow.npy --hidden 1000,500,201 --batch-size 32 --activation gelu \\
            --norm layer --precision $precision || failed=1
        done
        exit $failed
    """


def precisions_script(data: str) -> str:
    """Prints each one's loss and speed, on the workload that products dominate."""
    return f"""
        for precision in {PRECISIONS}; do
          echo $precision
          {PROGRAM} --device cuda --data {data}/recsys.npz --labels {data}/recsys-labels.npz \\
            --model {WORK}/model --hidden 128 --batch-size 256 --epochs 2 --validation-split 0 \\
            --lr 0.001 --precision $precision
        done
    """


def stages(architecture: str) -> dict[str, list[Part]]:
    """The limits of a stage add up to under 8 minutes, with its own build."""
    command = [toolchain(), build(architecture, 120), devices()]
    tests = [toolchain(), build(architecture, 170, "gpu_test nccl_rank"), devices()]
    sanitize = "compute-sanitizer --error-exitcode 1 --print-limit 10"
    suite = f"{TESTS}/gpu_test --gtest_brief=1"
    return {
        "main": [
            *command,
            main_job("generated", 30),
            main_job("news20", 45),
            main_job("citeulike", 90),
            timings("click", 1, 80),
            timings("recsys", 1, 60),
        ],
        "timings": [
            *command,
            timings("text narrow", 1, 110),
            timings("click recsys text narrow", 16, 200),
        ],
        "tests": [
            *tests,
            Part("engine tests", 100, suite),
            Part(
                "command tests",
                70,
                f"{PYTEST} tests/command/test_{{gpus,replicas,training}}.py -k "
                "'keras or predicting_few or stops_early or whole_job or checkpoint_goes "
                "or rank_and'",
            ),
            Part("NCCL, 2 ranks", 30, nccl_script(2, "graphs")),
            Part("NCCL, 4 ranks", 30, nccl_script(4, "graphs")),
            Part("NCCL, 2 ranks, no graphs", 30, nccl_script(2, "launches")),
        ],
        "tools": [
            *tests,
            Part(
                "workloads",
                30,
                f"{PYTHON} -m benchmarks.common.workloads {WORKLOADS}",
                is_needed=True,
            ),
            Part("parity", 50, parity_script(WORKLOADS)),
            Part("precisions", 30, precisions_script(WORKLOADS)),
            Part(
                "memcheck",
                80,
                f"{sanitize} {suite} "
                "--gtest_filter='*Ragged*:*ChangesNothing*:CudaKernels.*:*StoppedPass*/Gather"
                ":Scoring.*/Gather'",
            ),
            # cuSPARSE is left out, since the tool reports false races in it.
            Part(
                "racecheck",
                70,
                f"{sanitize} --tool racecheck {suite} --gtest_filter='*Rounding*/Gather"
                ":*Rankings*/Gather:CudaKernels.*'",
            ),
        ],
    }
