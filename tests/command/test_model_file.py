import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness import DATA, assert_refused, forward, predict, run, save_problem, train


def description(model="m"):
    with safe_open(model, "np") as file:
        return json.loads(file.metadata()["sparsetrain"])


def bare_weights(widths=(40, 7, 3)):
    random = np.random.default_rng(0)
    tensors = {}
    for layer in range(len(widths) - 1):
        tensors[f"layers.{layer}.weight"] = random.normal(size=widths[layer : layer + 2])
        tensors[f"layers.{layer}.bias"] = random.normal(size=widths[layer + 1])
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def test_the_file_is_safetensors_that_numpy_can_run():
    x, y = save_problem()
    np.save("y.npy", y - 1)
    train("--hidden 9,5 --activation tanh --dropout 0.1 --epochs 2")
    np.testing.assert_allclose(predict(), forward(x, activation=np.tanh), atol=1e-6)
    assert (8 + int.from_bytes(Path("m").read_bytes()[:8], "little")) % 64 == 0
    fields = description()
    assert fields.pop("checksum").startswith("xxh3:")
    assert fields.pop("description_checksum").startswith("xxh3:")
    assert fields == {
        "format_version": 1,
        "network": {"features": 40, "hidden": [9, 5], "activation": "tanh", "dropout": 0.1},
        "task": "multiclass",
        "classes": [-1, 0, 1],
    }


def test_the_description_holds_all_that_differs_from_the_defaults():
    x, _ = save_problem()
    np.save("y.npy", x[:, :7].toarray() > 0)
    objective = "--sampled-softmax 3 --epochs"
    layers = "--hidden 5,4 --dropout 0.1,0.2 --input-dropout 0.3 --norm batch --normalize-rows"
    train(f"{objective} 1 {layers} --loss multinomial")
    assert description() | {"checksum": "", "description_checksum": ""} == {
        "format_version": 1,
        "network": {
            "features": 40,
            "hidden": [5, 4],
            "activation": "relu",
            "dropout": [0.1, 0.2],
            "input_dropout": 0.3,
            "norm": "batch",
            "normalize_rows": True,
            "last_layer_transposed": True,
        },
        "task": "multilabel",
        "label_columns": 7,
        "loss": "multinomial",
        "checksum": "",
        "description_checksum": "",
    }
    shapes = {name: tensor.shape for name, tensor in load_file("m").items()}
    assert (shapes["layers.2.weight"], shapes["layers.2.bias"]) == ((7, 4), (7,))
    assert shapes["layers.1.norm.running_var"] == (4,)
    train(f"{objective} 0 --init m", "again")
    assert Path("again").read_bytes() == Path("m").read_bytes()


def test_a_model_of_format_version_1_still_opens():
    """The file was trained on save_problem()'s sizes. It must never be written again."""
    x, _ = save_problem()
    Path("m").write_bytes((Path(__file__).parent / "version-1.safetensors").read_bytes())
    np.testing.assert_allclose(predict(), forward(x, activation=np.tanh), atol=1e-6)
    assert run("predict --model m --data x.npz").stdout.startswith("class,p(-1),p(2),p(30)\n")


@pytest.mark.parametrize("widths", [(40, 7, 3), (40, 3), (40, 7, 1), (40, 7, 2)])
def test_init_takes_bare_weights(widths):
    save_problem(classes=max(widths[-1], 2))
    save_file(bare_weights(widths), "bare")
    train("--init bare --epochs 0")
    np.testing.assert_equal(load_file("m"), load_file("bare"))
    assert_refused("predict --model bare --data x.npz", "--init")


def test_init_continues_a_model_in_place_even_if_a_class_is_absent():
    _, y = save_problem()
    train("--hidden 5,4 --activation tanh --dropout 0.2 --epochs 1")
    before = Path("m").read_bytes()
    np.save("y.npy", np.maximum(y, 1))
    train("--init m --epochs 0")
    assert Path("m").read_bytes() == before


@pytest.mark.parametrize("norm", ["layer", "batch"])
def test_bare_weights_may_have_norms_and_serve_any_task(norm):
    x, _ = save_problem()
    np.save("y.npy", x[:, :3].toarray())
    train(f"--hidden 5,4 --norm {norm} --epochs 1", "described")
    save_file(load_file("described"), "bare")
    train("--init bare --epochs 0")
    assert Path("m").read_bytes() == Path("described").read_bytes()
    np.save("y.npy", x[:, :4].toarray())
    assert_refused(f"{DATA} --init bare", "3 outputs", "4 columns")


def changed(name, change):
    tensors = bare_weights()
    return {**tensors, name: np.ascontiguousarray(change(tensors.get(name)))}


BAD_WEIGHTS = {
    "transpose": changed("layers.1.weight", np.transpose),
    "float32": changed("layers.0.bias", np.float64),
    "NaN": changed("layers.1.bias", lambda bias: bias * np.nan),
    "no gaps": changed("layers.3.weight", lambda _: np.ones((3, 3), np.float32)),
    "no tensor layers.0.weight": {"kernel": np.ones((40, 3), np.float32)},
    "takes 41 features": bare_weights((41, 7, 3)),
    "for 4 classes": bare_weights((40, 7, 4)),
}


@pytest.mark.parametrize("phrase", BAD_WEIGHTS)
def test_weights_that_do_not_fit(phrase):
    save_problem()
    save_file(BAD_WEIGHTS[phrase], "bare")
    assert_refused(f"{DATA} --init bare", "bare:", phrase)


def test_damaged_and_foreign_models():
    save_problem()
    train("--epochs 1")
    assert_refused(f"{DATA} --init m --hidden 9", "[256], not [9]")
    content = Path("m").read_bytes()
    Path("flipped").write_bytes(content[:-4] + bytes([content[-4] ^ 1]) + content[-3:])
    Path("cut").write_bytes(content[:-100])
    newer = json.dumps({**description(), "format_version": 4})
    save_file(load_file("m"), "newer", {"sparsetrain": newer})
    for name, phrase in [
        ("flipped", "checksum"),
        ("cut", "ends before"),
        ("newer", "Upgrade"),
        ("x.npz", "not a safetensors file"),
    ]:
        assert_refused(f"predict --data x.npz --model {name}", name, phrase)
