"""Translates a model file into an ONNX graph. It needs nothing else of the package."""

import json
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy the bfloat16 that safetensors asks for.
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

OPSET = 20  # The first with Gelu.
NORM_EPSILON = 1e-3
LEAK = 0.2
PAGE = 4096

# A protocol buffer holds under 2 GiB, and the nodes need a little of that.
MOST_INLINE_BYTES = 2_000_000_000

Tensors = dict[str, NDArray[Any]]
Pieces = list[bytes | memoryview]


class Graph:
    """Collects nodes. Values are known by their names, which are unique across subgraphs."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        self.nodes: list[onnx.NodeProto] = []
        self._numbers = count()

    def name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def constant(self, value: Any, dtype: type = np.int64) -> str:
        name = self.name("constant")
        self.tensors[name] = np.array(value, dtype)
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = self.name(operator)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def subgraph(
        self, build: Callable[[], list[onnx.ValueInfoProto]], *inputs: onnx.ValueInfoProto
    ) -> onnx.GraphProto:
        outer, self.nodes = self.nodes, []
        outputs = build()
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, self.name("subgraph"), inputs, outputs)


def typed(name: str, element: int, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element, shape)


def merged_row(graph: Graph, indices: str, values: str, network: dict[str, Any]) -> tuple[str, str]:
    """Repeated indices are summed before any logarithm or length is taken, in float64 as in
    training."""
    distinct, places = graph.name("distinct"), graph.name("places")
    graph.nodes.append(helper.make_node("Unique", [indices], [distinct, "", places]))
    zeros = graph.node("ConstantOfShape", graph.node("Shape", distinct))
    sums = graph.node("ScatterElements", zeros, places, values, reduction="add")
    sums = graph.node("Cast", sums, to=TensorProto.DOUBLE)
    if network.get("log_counts"):
        sizes = graph.node("Add", graph.node("Abs", sums), graph.constant(1, np.float64))
        logs = graph.node("Div", graph.node("Log", sizes), graph.constant(np.log(2), np.float64))
        sums = graph.node("Mul", graph.node("Sign", sums), logs)
    if network.get("normalize_rows"):
        length = graph.node("Sqrt", graph.node("ReduceSumSquare", sums))
        length = graph.node("Max", length, graph.constant(1 / float(np.finfo("f").max), np.float64))
        sums = graph.node("Div", sums, length)
    return distinct, graph.node("Cast", sums, to=TensorProto.FLOAT)


def first_layer(graph: Graph, network: dict[str, Any]) -> str:
    """ONNX has no sparse product. A loop over the rows stands for it, which a lone row skips."""
    features, width = graph.tensors["layers.0.weight"].shape
    graph.tensors["layers.0.bias"] = graph.tensors["layers.0.bias"].reshape(1, width)

    def row_sums(indices: str, values: str) -> str:
        # Gather would count a negative index from the end. It refuses one past the end.
        is_negative = graph.node("Less", indices, graph.constant(0))
        indices = graph.node("Where", is_negative, graph.constant(features), indices)
        if network.get("normalize_rows") or network.get("log_counts"):
            indices, values = merged_row(graph, indices, values, network)
        return graph.node("MatMul", values, graph.node("Gather", "layers.0.weight", indices))

    def with_bias(sums: str) -> list[onnx.ValueInfoProto]:
        return [typed(graph.node("Add", sums, "layers.0.bias"), TensorProto.FLOAT, "rows", width)]

    def each_row() -> list[onnx.ValueInfoProto]:
        start, end = (
            graph.node("Gather", "offsets", graph.node("Add", "row", graph.constant([step])))
            for step in (0, 1)
        )
        sums = row_sums(*(graph.node("Slice", name, start, end) for name in ("indices", "values")))
        go_on = graph.node("Identity", "go_on")
        return [typed(go_on, TensorProto.BOOL), typed(sums, TensorProto.FLOAT, width)]

    def any_rows() -> list[onnx.ValueInfoProto]:
        state = typed("row", TensorProto.INT64), typed("go_on", TensorProto.BOOL)
        rows = graph.node("Sub", bounds, graph.constant(1))
        return with_bias(graph.node("Loop", rows, "", body=graph.subgraph(each_row, *state)))

    bounds = graph.node("Size", "offsets")
    return graph.node(
        "If",
        graph.node("Equal", bounds, graph.constant(2)),
        then_branch=graph.subgraph(lambda: with_bias(row_sums("indices", "values"))),
        else_branch=graph.subgraph(any_rows),
    )


def normalized(graph: Graph, sums: str, norm: str, layer: int) -> str:
    if norm == "none":
        return sums
    operator, roles = {
        "layer": ("LayerNormalization", ["weight", "bias"]),
        "batch": ("BatchNormalization", ["weight", "bias", "running_mean", "running_var"]),
    }[norm]
    parameters = [f"layers.{layer}.norm.{role}" for role in roles]
    return graph.node(operator, sums, *parameters, epsilon=NORM_EPSILON)


def activated(graph: Graph, sums: str, activation: str) -> str:
    if activation == "leaky_relu":
        return graph.node("LeakyRelu", sums, alpha=LEAK)
    if activation == "silu":
        return graph.node("Mul", sums, graph.node("Sigmoid", sums))
    return graph.node(activation.capitalize(), sums)


def add_cosines(graph: Graph, sums: str, divisor: float) -> None:
    lengths = np.linalg.norm(graph.tensors["layers.0.weight"], axis=1).astype(np.float64)
    factors = np.divide(1, divisor * lengths, out=np.zeros_like(lengths), where=lengths > 0)
    users = graph.node("LpNormalization", sums, axis=1)
    products = graph.node("Gemm", users, "layers.0.weight", transB=1)
    graph.node("Mul", products, graph.constant(factors, np.float32))


def add_network(graph: Graph, description: dict[str, Any], logits: bool) -> None:
    network, task = description["network"], description["task"]
    sums = first_layer(graph, network)
    if network.get("tied"):
        add_cosines(graph, sums, network["temperature"] if logits else 1)
        graph.nodes[-1].output[0] = "scores"
        return
    last = len(network["hidden"])
    for layer in range(1, last + 1):
        sums = normalized(graph, sums, network.get("norm", "none"), layer - 1)
        units = activated(graph, sums, network["activation"])
        transposed = layer == last and network.get("last_layer_transposed", False)
        weight, bias = f"layers.{layer}.weight", f"layers.{layer}.bias"
        sums = graph.node("Gemm", units, weight, bias, transB=int(transposed))
    if not logits and task != "regression":
        is_softmax = task == "multiclass" or description.get("loss") == "multinomial"
        graph.node("Softmax" if is_softmax else "Sigmoid", sums)
    graph.nodes[-1].output[0] = "scores"


def add_initializers(graph: onnx.GraphProto, tensors: Tensors, data_name: str) -> Pieces:
    """Returns the contents of the file `data_name`: the matrices, if the graph cannot hold them."""
    data: Pieces = []
    end = 0
    too_large = sum(tensor.nbytes for tensor in tensors.values()) > MOST_INLINE_BYTES
    for name, tensor in tensors.items():
        if not too_large or tensor.ndim < 2:
            graph.initializer.append(numpy_helper.from_array(tensor, name))
            continue
        stored = graph.initializer.add(
            name=name,
            dims=tensor.shape,
            data_type=TensorProto.FLOAT,
            data_location=TensorProto.EXTERNAL,
        )
        padding = -end % PAGE  # so that a runtime can map it
        place = {"location": data_name, "offset": end + padding, "length": tensor.nbytes}
        for key, value in place.items():
            stored.external_data.add(key=key, value=str(value))
        data += [bytes(padding), tensor.data.cast("B")]
        end += padding + tensor.nbytes
    return data


def onnx_files(
    model_path: Path, name: str, logits: bool = False, already_hashed: bool = False
) -> dict[str, Pieces]:
    """The files of a graph called `name`, in the order to save them. The model must be sound."""
    with safe_open(model_path, "numpy") as file:
        text = file.metadata()["sparsetrain"]
        keys = file.keys()
        graph = Graph(
            {
                key: file.get_tensor(key).astype(np.float32, copy=False)
                for key in keys
                if key.startswith("layers.")
            }
        )
    description = json.loads(text)
    if "table" in description:
        raise ValueError(
            "This model encodes a table's columns, and a graph cannot. Serve it with the C++ or C "
            "predictor, which take raw rows, or with the estimator."
        )
    if description.get("hashes") and not already_hashed:
        raise ValueError(
            "This model hashes its ids or indices, and a graph cannot. Give the graph the indices "
            "of sparsetrain.hashed_columns(model, ids), and export it with already_hashed=True."
        )
    add_network(graph, description, logits)

    inputs = [
        typed("indices", TensorProto.INT64, "nonzeros"),
        typed("offsets", TensorProto.INT64, "rows_plus_1"),
        typed("values", TensorProto.FLOAT, "nonzeros"),
    ]
    network = description["network"]
    last_bias = f"layers.{len(network['hidden'])}.bias"
    outputs = network["features"] if network.get("tied") else graph.tensors[last_bias].size
    scores = typed("scores", TensorProto.FLOAT, "rows", outputs)
    model = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "sparsetrain", inputs, [scores]),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="sparsetrain",
    )
    helper.set_model_props(model, {"sparsetrain": text})

    data = add_initializers(model.graph, graph.tensors, f"{name}.data")
    return ({f"{name}.data": data} if data else {}) | {name: [model.SerializeToString()]}
