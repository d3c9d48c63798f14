"""Times a peer on one row at a time and one thread, and prints JSON.

Usage: serving_peer.py PEER MODEL DATA COUNT
"""

import gc
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common.jobs import load_rows
from benchmarks.peers.peer_worker import saved_layers

Row = dict[str, Any]


@dataclass(frozen=True)
class Contestant:
    arguments: Callable[[Row], tuple[Any, ...]]  # made before the clock starts
    score: Callable[..., Any]
    idle: Callable[..., Any] | None = None  # is called the same way, and computes nothing


def onnx_graph(nodes: list[Any], inputs: Row, tensors: Row) -> bytes:
    """The inputs are examples, whose last axis may have any length."""
    from onnx import TensorProto, helper, numpy_helper

    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), [*array.shape[:-1], None]
        )
        for name, array in inputs.items()
    ]
    graph = helper.make_graph(
        [helper.make_node(operator, operands, [result]) for result, operator, *operands in nodes],
        "peer",
        declared,
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in tensors.items()],
    )
    opset = [helper.make_opsetid("", 20)]
    return bytes(helper.make_model_gen_version(graph, opset_imports=opset).SerializeToString())


def one_row_graph(model: Path, inputs: Row) -> bytes:
    """The exported graph less its offsets, and its choice between one row and many."""
    layers = saved_layers(model)
    nodes = [["rows", "Gather", "w0", "indices"], ["sums0", "Gemm", "values", "rows", "b0"]]
    for i in range(1, len(layers)):
        nodes += [
            [f"x{i}", "Relu", f"sums{i - 1}"],
            [f"sums{i}", "Gemm", f"x{i}", f"w{i}", f"b{i}"],
        ]
    nodes.append(["scores", "Sigmoid" if layers[-1][1].size == 1 else "Softmax", nodes[-1][0]])
    tensors = {
        f"{role}{i}": layer[j] for i, layer in enumerate(layers) for j, role in enumerate("wb")
    }
    return onnx_graph(nodes, inputs, tensors)


def onnx_runtime(model: Path, exported: bool) -> Contestant:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It plans for shapes that repeat, and rows' lengths differ.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")

    def runner(graph: Path | bytes) -> Any:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"]).run

    def feed(row: Row) -> Row:
        if exported:
            return row | {"offsets": np.array([0, len(row["indices"])])}
        return row | {"values": row["values"].reshape(1, -1)}

    inputs = feed({"indices": np.zeros(1, np.int64), "values": np.zeros(1, np.float32)})
    return Contestant(
        lambda row: (["scores"], feed(row)),
        runner(model.with_suffix(".onnx") if exported else one_row_graph(model, inputs)),
        runner(onnx_graph([["scores", "Identity", "values"]], inputs, {})),
    )


def tuned_torch() -> Any:
    import torch

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.set_grad_enabled(False)
    return torch


def torch_row(torch: Any, row: Row) -> tuple[Any, Any]:
    return torch.from_numpy(row["indices"]), torch.from_numpy(row["values"])


def torch_layers(torch: Any, model: Path) -> list[list[Any]]:
    """Tensors that PyTorch allocates are aligned, and lie in huge pages."""
    return [[torch.tensor(array) for array in layer] for layer in saved_layers(model)]


def torch_modules(model: Path) -> Contestant:
    """The network as it is usually written."""
    torch = tuned_torch()
    nn = torch.nn
    (table, first_bias), *later = torch_layers(torch, model)
    bag = nn.EmbeddingBag.from_pretrained(table, mode="sum")
    rest = nn.Sequential()
    for weight, bias in later:
        linear = nn.Linear(*weight.shape)
        linear.load_state_dict({"weight": weight.T, "bias": bias})
        rest.extend([nn.ReLU(inplace=True), linear])
    rest.append(nn.Sigmoid() if len(later[-1][1]) == 1 else nn.Softmax(dim=1))
    start = torch.zeros(1, dtype=torch.int64)
    return Contestant(
        partial(torch_row, torch),
        lambda indices, values: rest(bag(indices, start, values).add_(first_bias)),
    )


def operator_calls(torch: Any, layers: list[list[Any]]) -> Callable[..., Any]:
    """The table is an argument, since a compiler would copy it into its program."""
    (_, first_bias), *later = layers
    start = torch.zeros(1, dtype=torch.int64)
    link = torch.sigmoid if len(later[-1][1]) == 1 else partial(torch.softmax, dim=1)

    def score(table: Any, indices: Any, values: Any) -> Any:
        sums = torch.embedding_bag(table, indices, start, False, 0, False, values)[0]
        sums.add_(first_bias)
        for weight, bias in later:
            sums = torch.addmm(bias, sums.relu_(), weight)
        return link(sums)

    return score


def torch_operators(model: Path) -> Contestant:
    torch = tuned_torch()
    layers = torch_layers(torch, model)
    score = operator_calls(torch, layers)
    return Contestant(lambda row: (layers[0][0], *torch_row(torch, row)), score)


def torch_compiled(model: Path) -> Contestant:
    torch = tuned_torch()
    layers = torch_layers(torch, model)
    table = layers[0][0]
    package = model.with_suffix(".pt2")
    if not package.exists():
        module = torch.nn.Module()
        module.forward = operator_calls(torch, layers)
        example = table, torch.arange(2), torch.ones(2)
        any_length = {0: torch.export.Dim("nonzeros")}
        program = torch.export.export(
            module, example, dynamic_shapes=(None, any_length, any_length)
        )
        torch._inductor.aoti_compile_and_package(program, package_path=str(package))
    compiled = torch._inductor.aoti_load_package(str(package), run_single_threaded=True)
    return Contestant(lambda row: ([table, *torch_row(torch, row)],), compiled.loader.run)


PEERS: dict[str, Callable[[Path], Contestant]] = {
    "ONNX Runtime, exported graph": partial(onnx_runtime, exported=True),
    "ONNX Runtime, graph for one row": partial(onnx_runtime, exported=False),
    "PyTorch, modules": torch_modules,
    "PyTorch, bare operators": torch_operators,
    "PyTorch, AOTInductor": torch_compiled,
}


def time_calls(
    call: Callable[..., Any], calls: list[tuple[Any, ...]]
) -> tuple[list[float], list[float]]:
    """Each answer is copied and dropped, as a service would, so that its memory is used again."""
    seconds, scores = [], []
    for arguments in calls:
        began = time.perf_counter()
        answer = call(*arguments)
        seconds.append(time.perf_counter() - began)
        scores += answer[0].flatten().tolist()
    return seconds, scores


def main(peer: str, model: Path, data: Path, count: int) -> None:
    contestant = PEERS[peer](model)
    x = load_rows(data)[:count]
    indices = np.split(x.indices.astype(np.int64), x.indptr[1:-1])
    values = np.split(x.data, x.indptr[1:-1])
    calls = [
        contestant.arguments({"indices": i, "values": v})
        for i, v in zip(indices, values, strict=True)
    ]
    gc.disable()
    seconds, scores = time_calls(contestant.score, calls)
    idle = time_calls(contestant.idle, calls)[0] if contestant.idle else [0]
    print(json.dumps({"seconds": seconds, "scores": scores, "idle": idle}))


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
