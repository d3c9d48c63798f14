"""What other programs write is read, or refused by name."""

import io
import lzma
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from harness import assert_refused, predict, report, run, save_problem
from parts import libsvm

TAGS = [["art", "sport"], ["news"], ["art"], ["food", "sport"], ["art", "news"], ["sport"]] * 10


def zipped(text, name="x.svm"):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(name, text)
        file.writestr("__MACOSX/._x.svm", "-")
    return archive.getvalue()


def zstd(text):
    return pa.compress(text, "zstd", asbytes=True)


@pytest.mark.parametrize("pack", [zstd, lzma.compress, zipped])
def test_compressed_files_open_and_damage_shows(pack):
    x, y = save_problem(rows=3000)
    text = libsvm(x, y).encode()
    Path("plain").write_bytes(text)
    joined = pack(text) if pack is zipped else pack(text[:999]) + pack(text[999:])
    Path("x").write_bytes(joined)
    assert report("inspect x") | {"format": ""} == report("inspect plain") | {"format": ""}
    Path("x").write_bytes(joined[:-30])
    assert_refused("inspect x", "cut short")


def test_a_large_window_is_not_called_damage():
    # zstd's magic number, no flags, and a window of 2 ** (10 + 21) bytes.
    Path("x.zst").write_bytes(b"\x28\xb5\x2f\xfd\x00" + bytes([21 << 3]) + bytes(20))
    assert_refused("inspect x.zst", "window", "--long=31")
    large = [{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 28, "mf": lzma.MF_HC3}]
    Path("x.xz").write_bytes(lzma.compress(b"1 1:1\n", filters=large))
    assert_refused("inspect x.xz", "window", "xz -d")


def test_libffm():
    Path("x").write_text("1 0:0:1 1:3:0.5\n0 0:1:1 1:2:2\n")
    run("convert x x.npy")
    np.testing.assert_array_equal(np.load("x.npy"), [[1, 0, 0, 0.5], [0, 1, 2, 0]])
    Path("x").write_text("1 0:0:1 1:3:1\n0 0:1:1 1:2:2\n0 0:1:1 2:2\n")
    assert_refused("inspect x", "line 3", "field:index:value")


@pytest.mark.parametrize("classes", [2, 3])
def test_xgboosts_weights(classes):
    x, y = save_problem(classes=classes)
    weights = 0.5 + np.arange(len(y)) % 3
    np.save("w.npy", weights)
    Path("plain").write_text(libsvm(x, y))
    Path("weighted").write_text(libsvm(x, [f"{a}:{b}" for a, b in zip(y, weights, strict=True)]))
    run("--data plain --sample-weights w.npy --model m --epochs 2")
    run("--data weighted --model o --epochs 2 " + ("--format xgboost" if classes > 2 else ""))
    assert Path("o").read_bytes() == Path("m").read_bytes()


def test_weights_that_could_be_features_are_asked_about():
    Path("x").write_text("0 3:1\n1 2:1\n" * 3)
    run("--data x --model m --epochs 1")
    Path("w").write_text("0:2.5 3:1\n1:1 2:1\n" * 3)
    assert_refused("predict --model m --data w", "label:weight", "--format xgboost")
    np.testing.assert_array_equal(predict("--format xgboost", "w"), predict(data="x"))


def test_vowpal_wabbit():
    Path("x").write_text("1 2 'a|user:2 u1 age:0.5 |item u1\n-1 b| x:3 x\n1 |item u1 0\n")
    run("convert x x.csv --labels-output y.npy")
    entries = pd.read_csv("x.csv").to_numpy().tolist()
    assert entries == [
        [0, "0=user^u1", 2],
        [0, "0=user^age", 1],
        [0, "0=item^u1", 1],
        [1, "0=x", 4],
        [2, "0=item^u1", 1],
        [2, "0=item^0", 1],
    ]
    np.testing.assert_array_equal(np.load("y.npy"), [1, -1, 1])
    run("--data x --model m --epochs 1")
    Path("new").write_text("'c| x:4 unknown\n")
    assert run("predict --model m --data new").stdout.splitlines()[1].startswith("c,")
    p = predict(data="x")[:, 0]
    np.testing.assert_allclose(predict(data="new")[0], p[1], atol=1e-6)
    loss = -np.mean(np.log([p[0], 1 - p[1], p[2]]) * [2, 1, 1])
    assert report("evaluate --model m --data x")["loss"] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('{"user": "U1", "item": "B5"}\n' * 3, "JSON Lines"),
        ('[\n  {"user": 1},\n  {"user": 2}\n]\n', "JSON"),
        ("% note\n@RELATION r\n@attribute a numeric\n@data\n1\n", "ARFF"),
        ("__label__a\tred bread\n__label__b __label__a knife\n", "fastText"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 2\n", "git lfs pull"),
        ("(0.0,(20,[0,3],[1.0,2.0]))\n(1.0,[1.0,2.0])\n", "LabeledPoint"),
        ("12\n20\n2\n1 20 1\n2 3 1\n", "three lines of sizes"),
        ("0 0 7:1 11:0.5\n1 0 3:0.5\n", "qid:N"),
        ("0 colour=0:1 size:0\n1 size:1\n", "whole numbers"),
        ("0\t7:2,9:2\n1\t8:1,12:2\n", "commas between"),
    ],
)
def test_other_text_is_refused_by_name(text, phrase):
    Path("x").write_text(text)
    assert_refused("--data x --labels x", phrase)


def test_archives_are_refused_by_name():
    save_problem()
    with tarfile.open("x.tar.gz", "w:gz") as archive:
        archive.add("y.npy")
    assert_refused("inspect x.tar.gz", "tar archive")
    Path("x.xlsx").write_bytes(zipped("", "[Content_Types].xml"))
    assert_refused("inspect x.xlsx", "Excel")
    with zipfile.ZipFile("two.zip", "w") as archive:
        archive.writestr("a.csv", "1")
        archive.writestr("b.csv", "1")
    assert_refused("inspect two.zip", "2 files", "Unzip")


def test_what_numpy_savez_writes():
    x, y = save_problem()
    np.savez("xy.npz", X=x.toarray(), y=y)
    np.savez("csr.npz", data=x.data, indices=x.indices, indptr=x.indptr, shape=x.shape)
    for model, data in enumerate(["x.npz --labels y.npy", "csr.npz --labels y.npy", "xy.npz"]):
        run(f"--data {data} --model m{model} --epochs 1")
    assert Path("m0").read_bytes() == Path("m1").read_bytes() == Path("m2").read_bytes()
    square = x[:40].tocsc()
    np.savez(
        "csc.npz", data=square.data, indices=square.indices, indptr=square.indptr, shape=(40, 40)
    )
    assert_refused("inspect csc.npz", "CSR or CSC")


@pytest.mark.parametrize(
    ("spell", "flags"),
    [
        (",".join, ""),
        ("|".join, "--memory-limit 30K"),
        (str, ""),
        (lambda tags: " ".join("__label__" + tag for tag in tags), ""),
        (" ".join, "--task multilabel"),
    ],
)
def test_lists_of_tags_are_split(spell, flags):
    save_problem()
    pd.DataFrame({"tags": map(spell, TAGS)}).to_csv("y.csv", index_label="id")
    run(f"--data x.npz --labels y.csv --model m --epochs 1 {flags}")
    assert run("predict --model m --data x.npz").stdout.startswith(
        "p(art),p(food),p(news),p(sport)\n"
    )
    assert "ignored" not in report("evaluate --model m --data x.npz --labels y.csv")
    if "--task" not in flags:
        run(f"convert x.npz x.svm --labels y.csv {flags}")
        lines = Path("x.svm").read_text().splitlines()[1:]
        assert [line.split()[0].split(",") for line in lines] == TAGS


def test_label_columns_keep_their_names_and_match_by_them():
    x, _ = save_problem()
    y = pd.DataFrame(x[:, :3].toarray() > 0, columns=["toxic", "rude", "spam"])
    y.to_csv("y.csv", index=False)
    run("--data x.npz --labels y.csv --model m --epochs 5 --lr 0.05")
    assert run("predict --model m --data x.npz").stdout.startswith("p(toxic),p(rude),p(spam)\n")
    y[["spam", "toxic", "rude"]].astype(int).to_csv("other.csv")
    np.save("y.npy", y)
    scores = [
        report(f"evaluate --model m --data x.npz --labels {name}")["loss"]
        for name in ("y.csv", "other.csv", "y.npy")
    ]
    assert len(set(scores)) == 1
    y.rename(columns={"rude": "mean"}).to_csv("other.csv")
    assert_refused("evaluate --model m --data x.npz --labels other.csv", "no column rude")


def test_dummies_name_the_classes_and_positions_still_serve():
    _, y = save_problem()
    pd.get_dummies(np.array(["ant", "bee", "cow"])[y]).to_csv("y.csv", index=False)
    run("--data x.npz --labels y.csv --model m --epochs 1")
    run("--data x.npz --labels y.npy --init m --model m --epochs 1")
    assert report("inspect m")["classes"] == ["ant", "bee", "cow"]
    by_name, by_position = (
        report(f"evaluate --model m --data x.npz --labels {name}") for name in ("y.csv", "y.npy")
    )
    assert by_name["loss"] == by_position["loss"]


def test_a_series_as_pandas_writes_it():
    _, y = save_problem()
    pd.Series(y).to_csv("y.csv", index=False)
    assert "line 1" in run("convert x.npz x.npy --labels y.csv --labels-output o.npy").stderr
    np.testing.assert_array_equal(np.load("o.npy"), y)
    pd.Series([1.5, None, *y[2:]], name="label").to_csv("y.csv", index=False)
    assert_refused("--data x.npz --labels y.csv", "line 3 has no label")


@pytest.mark.parametrize(
    ("names", "phrase"),
    [
        (["yes", "no", "YES"], "YES and yes"),
        ([">50K", "<=50K", ">50K."], "final point"),
        (["café", "tea", unicodedata.normalize("NFD", "café")], "Unicode form"),
        (["yes", "no", "NA"], "missing label"),
        (["art", "news", "art news", "news art"], "--task multilabel"),
        (["a", "A", "café", "cafè", "New York", "Smith, J"], None),
    ],
)
def test_doubtful_names_of_classes_get_a_warning(names, phrase):
    save_problem()
    pd.Series(np.resize(names, 60), name="label").to_csv("y.csv", index=False)
    warnings = report("inspect x.npz --labels y.csv").get("warnings", [])
    assert [phrase in warning for warning in warnings] == ([True] if phrase else [])
