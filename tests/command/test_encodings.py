"""A model repeats what was done to its training files: index base, hashing, ids and class names."""

import csv
import ctypes
import io
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.datasets import dump_svmlight_file

from harness import DATA, PROGRAM, assert_refused, predict, report, run, save_problem, train

QUICK = "--hidden 4 --epochs 1"
RECOMMEND = "--hidden 4 --epochs 2 --loss multinomial"


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def save_svm(name, x, y, base=1, **options):
    dump_svmlight_file(x, y, name, zero_based=base == 0, **options)


def save_triplets(name, x, row="u{:02}", column="i{:02}"):
    x = x.tocoo()
    lines = [
        f"{row.format(r)},{column.format(c)},{v}"
        for r, c, v in zip(x.row, x.col, x.data, strict=True)
    ]
    write(name, ["user,item,rating", *np.random.default_rng(0).permutation(lines)])


def save_ratings():
    x, _ = save_problem(density=0.3)
    x.data = np.ceil(5 * x.data)
    scipy.sparse.save_npz("x.npz", x)
    save_triplets("r.csv", x)
    return x


def only(x, columns):
    """The same shape, with the other columns empty."""
    return scipy.sparse.csr_matrix(x.toarray() * np.isin(np.arange(x.shape[1]), columns))


def described(model="m"):
    with safe_open(model, "np") as file:
        return json.loads(file.metadata()["sparsetrain"])


def weights(model="m"):
    return {name: t.tolist() for name, t in load_file(model).items() if name.startswith("layers")}


def ids_in(model, tensor):
    return load_file(model)[tensor].tobytes().decode().split("\0")[:-1]


def table(flags):
    return list(csv.reader(io.StringIO(run(f"predict --model m {flags}").stdout)))


def hashed_column(key, columns):
    """As docs/reference/data.md defines it."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    data = key.encode() if isinstance(key, str) else key.to_bytes(8, "little")
    return xxh3(data, len(data)) % columns


def test_every_format_of_the_same_rows_trains_the_same_weights():
    x, y = save_problem()
    train(QUICK)
    expected = weights()
    assert not {"index_base", "hash_features", "feature_ids", "output_ids"} & set(described())
    save_svm("0.svm", x, y, base=0)
    save_svm("1.svm", x, y)
    save_svm("wrong.svm", x, y[::-1])
    np.save("x.npy", x.toarray())
    save_triplets("x.csv", x)
    save_triplets("numbered.csv", x, "{}", "{}")
    write("y.txt", y)
    write("ids.csv", ["id,label", *(f"u{row:02},{y[row]}" for row in reversed(range(60)))])
    write("rows.csv", ["id,label", *(f"{row},{y[row]}" for row in reversed(range(60)))])
    for files in [
        "0.svm",
        "1.svm",
        "1.svm --labels 1.svm",
        "wrong.svm --labels y.npy",
        "x.npy --labels y.txt",
        "x.npz --labels 1.svm",
        "x.npz --labels rows.csv",
        "x.csv --labels ids.csv",
        "numbered.csv --labels y.npy --format triplets",
    ]:
        run(f"--data {files} {QUICK} --model m")
        assert weights() == expected, files
    assert_refused("--data x.csv --labels y.npy", "y.npy", "no ids", "id,label")
    assert_refused("--data x.npz --labels ids.csv", "ids.csv", "u00", "have no ids")


def test_a_matrix_market_array_is_dense_labels():
    x, _ = save_problem()
    scipy.io.mmwrite("y.mtx", x[:, :2].toarray() - 0.5)
    assert report(f"--data x.npz --labels y.mtx {QUICK}")["task"] == "regression"


def test_sample_weights_come_in_any_format_and_follow_ids():
    x, y = save_problem()
    amounts = np.arange(60) % 7
    np.save("w.npy", amounts)
    train(f"{QUICK} --sample-weights w.npy")
    expected = weights()
    save_triplets("x.csv", x)
    write("w.txt", amounts)
    write("y.csv", ["id,label", *(f"u{row:02},{y[row]}" for row in range(60))])
    lines = ["id,weight", *(f"u{row:02},{amounts[row]}" for row in reversed(range(60)))]
    write("w.csv", lines)
    by_id = "--data x.csv --labels y.csv --sample-weights w.csv"
    for flags in [f"{DATA} --sample-weights w.txt", by_id]:
        run(f"{flags} {QUICK} --model m")
        assert weights() == expected
    write("w.csv", lines[:-1])
    assert_refused(by_id, "w.csv", "row u00 is missing")


def test_an_open_width_is_padded_or_cut_and_a_stated_one_must_match():
    x, y = save_problem()
    save_svm("x.svm", x, y)
    run(f"--data x.svm {QUICK} --model m")
    scipy.sparse.save_npz("padded.npz", only(x, range(30)))
    save_svm("narrow.svm", x[:, :30], y)
    assert np.array_equal(predict(data="narrow.svm"), predict(data="padded.npz"))
    assert "ignored" not in report("evaluate --model m --data narrow.svm")

    wide = scipy.sparse.hstack([x, x[:, :5]], "csr")
    save_svm("wide.svm", wide, y)
    assert np.array_equal(predict(data="wide.svm"), predict())
    counts = {"features": 5, "nonzeros": x[:, :5].nnz, "labels": 0, "label_rows": 0}
    assert report("evaluate --model m --data wide.svm")["ignored"] == counts
    result = run("predict --model m --data wide.svm --output p.npy --json")
    assert json.loads(result.stdout)["ignored"] == counts
    assert f"Ignored {counts['nonzeros']} non-zeros of wide.svm, in 5 features" in result.stderr
    history = report(f"--data x.svm --validation-data wide.svm {QUICK} --model m")
    assert history["validation_ignored"] == counts
    loss = report("evaluate --model m --data x.svm")["loss"]
    assert history["epochs"][0]["val_loss"] == pytest.approx(loss)

    for matrix, phrase in [(wide, "45 features"), (x[:, :30], "30 features"), (x.T, "transposed")]:
        scipy.sparse.save_npz("other.npz", matrix)
        assert_refused("predict --model m --data other.npz", "other.npz", phrase)


def test_the_models_index_base_overrules_a_guess():
    x, y = save_problem()
    rest = only(x, range(1, 40))
    scipy.sparse.save_npz("rest.npz", rest)
    save_svm("all.svm", x, y, base=0)
    save_svm("rest.svm", rest, y, base=0)
    run(f"--data all.svm {QUICK} --model m")
    assert described()["index_base"] == 0
    assert np.array_equal(predict(data="rest.svm"), predict(data="rest.npz"))
    save_svm("1.svm", x, y)
    assert np.array_equal(predict("--index-base 1", "1.svm"), predict())
    save_svm("stated.svm", x, y, comment="scikit-learn then states the base")
    assert np.array_equal(predict(data="stated.svm"), predict())
    assert "count from 1, as it states" in run("predict --model m --data stated.svm").stderr

    # Index 0 is a feature that this model never saw.
    run(f"--data rest.svm {QUICK} --model m")
    assert described()["index_base"] == 1
    assert np.array_equal(predict(data="all.svm"), predict(data="rest.svm"))
    assert "Ignored 13 non-zeros" in run("predict --model m --data all.svm --quiet").stderr


def test_a_model_with_no_index_base_takes_only_a_certain_one():
    x, y = save_problem()
    train(QUICK)
    for base in [0, 1]:
        save_svm("x.svm", x, y, base)
        assert np.array_equal(predict(data="x.svm"), predict())
    scipy.sparse.save_npz("x.npz", only(x, range(1, 40)))
    save_svm("x.svm", only(x, range(1, 40)), y, base=0)
    assert_refused("predict --model m --data x.svm", "x.svm", "--index-base")
    assert np.array_equal(predict("--index-base 0", "x.svm"), predict())


@pytest.mark.parametrize("source", ["indices", "ids", "columns"])
def test_hashing_is_the_documented_function_and_is_repeated(source):
    x, y = save_problem()
    x.data = np.ceil(8 * x.data)
    keys, data = list(range(40)), "x.npz --labels y.npy"
    scipy.sparse.save_npz("x.npz", x)
    if source == "indices":
        keys, data = [2**64 - 1 - 3**key for key in keys], "x.svm"
        rows = [
            " ".join(f"{keys[c]}:{v}" for c, v in zip(row.indices, row.data, strict=True))
            for row in x
        ]
        write(
            "x.svm", [f"{label} qid:{2**63 - 1} {row}" for label, row in zip(y, rows, strict=True)]
        )
        assert_refused("--data x.svm", "x.svm", "--hash-features")
        run("--data x.npz --labels x.svm --epochs 0")
    elif source == "ids":
        keys, data = [f"é{key}" for key in keys], "x.csv --labels y.npy --format triplets"
        save_triplets("x.csv", x, "{}", "é{}")
    folded = x @ np.eye(16)[[hashed_column(key, 16) for key in keys]]
    np.save("folded.npy", folded)
    run(f"--data folded.npy --labels y.npy {QUICK} --model plain")
    run(f"--data {data} --hash-features 16 {QUICK} --model m")
    assert weights() == weights("plain")
    assert described()["hash_features"] == 16

    file = data.split()[0]
    expected = predict(data="folded.npy", model="plain")
    assert np.array_equal(predict(data=file), expected)
    assert np.array_equal(predict("--hash-features 16", file), expected)
    assert np.array_equal(predict("--already-hashed", "folded.npy"), expected)
    if source != "columns":
        assert_refused("predict --model m --data folded.npy", "folded.npy", "--already-hashed")
        assert_refused("predict --model m --data x.npz", "x.npz", "hashes ids")
    assert_refused(f"predict --model m --data {file} --hash-features 8", "--hash-features 16")
    assert_refused(f"predict --model plain --data {file} --hash-features 16", "was hashed")
    assert report(f"parity --data {data} --init m")["agrees"]
    validation = data.replace("--labels", "--validation-labels")
    history = report(f"--data {data} --init m --validation-data {validation} --epochs 1 --model m")
    loss = report(f"evaluate --model m --data {data}")["loss"]
    assert history["epochs"][0]["val_loss"] == pytest.approx(loss)


def test_class_names_are_given_back_and_weighed():
    _, y = save_problem()
    train(f"{QUICK} --class-weights 0=3")
    expected, best = weights(), predict().argmax(axis=1)
    names = np.array(["<=50K", 'a "b", c', "été"])
    np.save("unicode.npy", names[y])
    np.save("bytes.npy", np.char.encode(names[y]))
    for labels in ["unicode.npy", "bytes.npy"]:
        run(f"--data x.npz --labels {labels} {QUICK} --class-weights <=50K=3 --model m")
        assert weights() == expected
        assert described()["classes"] == names.tolist()
    header, *rows = table("--data x.npz")
    assert header == ["class", *(f"p({name})" for name in names)]
    assert [row[0] for row in rows] == names[best].tolist()
    scores = report("evaluate --model m --data x.npz --labels unicode.npy")
    assert scores["accuracy"] == pytest.approx(np.mean(best == y))
    assert_refused("--data x.npz --labels bytes.npy --task regression", "bytes.npy", "names")
    assert_refused("--data x.npz --labels bytes.npy --class-weights cat=2", "class cat")


def test_names_keep_their_bytes_but_never_reach_a_terminal_raw():
    _, y = save_problem()
    names = [b"\x1b[2Jclear", b"caf\xe9", b"z\nz"]
    np.save("y.npy", np.array(names)[y])
    said = run(f"{DATA} {QUICK} --model m").stderr
    assert "\x1b" not in said
    assert "\\x1b[2Jclear" in said
    assert load_file("m")[described()["classes"]].tobytes() == b"\0".join([*names, b""])
    assert report("inspect m")["classes"][1] == "caf\ufffd"
    assert "\x1b" not in run("inspect y.npy").stdout
    run("predict --model m --data x.npz --output p.csv")
    assert Path("p.csv").read_bytes().startswith(b'class,p(\x1b[2Jclear),p(caf\xe9),"p(z\nz)"\n')

    screen, terminal = pty.openpty()
    scipy.sparse.save_npz("x.npz", scipy.sparse.load_npz("x.npz")[:2])
    command = [PROGRAM, "predict", "--model", "m", "--data", "x.npz", "--quiet"]
    subprocess.run(command, stdout=terminal, check=True)
    assert os.read(screen, 4096).startswith(rb"class,p(\x1b[2Jclear),p(caf\xe9)")
    os.close(screen)
    os.close(terminal)


def test_ids_that_a_spreadsheet_would_run_or_change():
    formulas, numbers = ["=1+1", "@x", "-a", "+b"], ["007", "1e5", "3-4", str(2**63 + 1)]
    plain = ["-1", "2.5", "12", "ann", "+", "-"]
    ids = formulas + numbers + plain
    write("r.csv", ["user,item,value", *(f"{user},{item},1" for user in ids for item in "ab")])
    run("--data r.csv --labels r.csv --epochs 0 --validation-split 0 --model m")
    result = run("predict --model m --data r.csv --quiet")
    fields = {line.split(",")[0] for line in result.stdout.splitlines()[1:]}
    assert fields == {*plain, *(f'"{name}"' for name in numbers + ["'" + f for f in formulas])}
    assert "before 4 names" in result.stderr
    assert {row[0] for row in table("--data r.csv --raw-names")[1:]} == set(ids)
    for flags, written in [("--raw-names", formulas), ("", ["'" + f for f in formulas])]:
        warned = run(f"convert r.csv o.csv --quiet {flags}").stderr
        assert ("--raw-names" in warned) == (not flags)
        with open("o.csv") as file:
            assert {row[0] for row in csv.reader(file)} == {"row", *written, *numbers, *plain}
    marked = {row[0] for row in table("--data r.csv --spreadsheet")[1:]}
    assert marked == {*plain, *(f"'{name}" for name in formulas + numbers)}


def test_a_ratings_export_becomes_a_recommender_by_following_the_messages():
    x = save_ratings()
    assert_refused("--data r.csv", "give --labels r.csv")
    assert_refused("--data r.csv --labels r.csv --loss sigmoid", "row u00", "--loss multinomial")
    assert_refused("--data r.csv --labels r.csv --hash-features 9", "Leave --hash-features out")
    run(f"--data x.npz --labels x.npz {RECOMMEND} --validation-split 0 --model plain")
    Path("copy.csv").write_bytes(Path("r.csv").read_bytes())
    for labels in ["r.csv", "copy.csv"]:
        history = report(f"--data r.csv --labels {labels} {RECOMMEND} --model m")
        assert history["monitor"] == "val_ndcg@20"
        run(f"--data r.csv --labels {labels} {RECOMMEND} --validation-split 0 --model m")
        assert weights() == weights("plain")
    assert described()["output_ids"] == "feature_ids"
    assert ids_in("m", "feature_ids") == [f"i{item:02}" for item in range(40)]

    some = only(x, range(5, 30))[:20]
    scipy.sparse.save_npz("some.npz", some)
    save_triplets("some.csv", some)
    with open("some.csv", "a") as file:
        file.write("u03,new,4\nu04,new,1\n")
    best = predict("--top-k 3 --exclude-seen", "some.npz", "plain")
    header, *rows = table("--data some.csv --top-k 3 --exclude-seen")
    assert header[:3] == ["id", "item_1", "score_1"]
    assert [row[0] for row in rows] == [f"u{user:02}" for user in range(20)]
    assert [row[1::2] for row in rows] == [[f"i{item:02}" for item in items] for items in best]
    assert table("--data some.csv")[0][:3] == ["id", "p(i00)", "p(i01)"]
    ignored = report("predict --model m --data some.csv --output p.csv")["ignored"]
    assert (ignored["features"], ignored["nonzeros"]) == (1, 2)

    assert_refused("predict --model m --data x.npz", "x.npz", "by id")
    assert_refused("predict --model plain --data r.csv", "r.csv", "by position")
    save_triplets("turned.csv", x.T, "i{:02}", "u{:02}")
    assert_refused("predict --model m --data turned.csv", "may be swapped")


def test_a_later_export_is_matched_to_the_history_by_user_and_item():
    x = save_ratings()
    history = only(x, range(35))
    later = np.roll(x.toarray(), 1, axis=0)
    later[:10] = later[:, :5] = 0
    later = scipy.sparse.csr_matrix(later)
    for name, matrix in [("history", history), ("later", later)]:
        scipy.sparse.save_npz(f"{name}.npz", matrix)
        save_triplets(f"{name}.csv", matrix)
    with open("later.csv", "a") as file:
        file.write("stranger,i07,3\n")
    files = "--data history.{0} --labels later.{0}"
    run(f"{files.format('npz')} {RECOMMEND} --validation-split 0 --model plain")
    trained = report(f"{files.format('csv')} {RECOMMEND} --validation-split 0 --model m")
    assert trained["ignored"]["label_rows"] == 1
    assert weights() == weights("plain")

    with open("later.csv", "a") as file:
        file.write("u20,new,3\n")
    scores = report(f"evaluate --model m {files.format('csv')} --exclude-seen")
    assert scores.pop("ignored") == {"features": 0, "nonzeros": 0, "labels": 1, "label_rows": 1}
    assert "Ignored 1 label" in scores.pop("warnings")[0]
    assert "no labels for 10" in scores.pop("notes")[-1]
    known = report(f"evaluate --model plain {files.format('npz')} --exclude-seen")
    assert scores.pop("recall@20") < known.pop("recall@20")  # The new item is a miss.
    assert scores.pop("ndcg@20") < known.pop("ndcg@20")
    assert scores == known
    assert_refused("evaluate --model m --data history.csv --labels later.npz", "no ids")
    save_triplets("others.csv", later, "v{}")
    assert_refused("--data history.csv --labels others.csv", "none of its row ids")


def test_labels_of_other_items_keep_their_own_ids():
    x, _ = save_problem()
    save_triplets("x.csv", x, column="{}")
    tags = scipy.sparse.csr_matrix((x[:, :4] > 0) * 1)
    for pattern in ["tag{}", "{}"]:
        save_triplets("tags.csv", tags, column=pattern)
        run(f"--data x.csv --labels tags.csv {QUICK} --model m")
        assert ids_in("m", "output_ids") == [pattern.format(tag) for tag in range(4)]
    assert_refused("predict --model m --data x.csv --top-k 1 --exclude-seen", "same items")


@pytest.mark.parametrize("start", ["m", "c"])
def test_retraining_appends_new_ids(start):
    x = save_ratings()
    save_triplets("monday.csv", only(x, range(10, 40)))
    save_triplets("tuesday.csv", only(x, range(25)))
    run(f"--data monday.csv --labels monday.csv {RECOMMEND} --model m --checkpoint c")
    tuesday = f"--data tuesday.csv --labels tuesday.csv --init {start} --model new"
    assert "Added 10 features and 10 outputs" in run(f"{tuesday} --epochs 0").stderr
    assert ids_in("new", "feature_ids") == [f"i{i:02}" for i in [*range(10, 40), *range(10)]]
    logits = predict("--logits", "monday.csv", "new")
    np.testing.assert_allclose(logits[:, :30], predict("--logits", "monday.csv"), atol=1e-6)
    assert report(f"{tuesday} --epochs 1")["monitor"] == "val_ndcg@20"
    run("predict --model new --data r.csv --top-k 2 --exclude-seen")
    assert_refused(f"--data x.npz --labels x.npz --init {start}", "x.npz", "by id")


def test_retraining_on_libsvm_days_of_any_width():
    x, _ = save_problem()
    tags = scipy.sparse.csr_matrix((x[:, :6] > 0) * 1)
    save_svm("monday.svm", x[:, :30], tags[:, :4], base=0, multilabel=True)
    run(f"--data monday.svm {QUICK} --model m")
    for features, labels in [(20, 2), (20, 1), (40, 6)]:
        day = only(x, range(1, features))
        save_svm("day.svm", day, tags[:, :labels], base=0, multilabel=True)
        scipy.sparse.save_npz("x.npz", day[:, : max(features, 30)])
        scipy.sparse.save_npz("y.npz", only(tags, range(labels))[:, : max(labels, 4)])
        run("--data day.svm --init m --epochs 1 --model new")
        run("--data x.npz --labels y.npz --init m --epochs 1 --model plain")
        assert weights("new") == weights("plain")
        assert described("new")["index_base"] == 0
    assert report("evaluate --model m --data day.svm")["ignored"]["labels"] == tags[:, 4:].nnz


def test_a_resumed_run_keeps_its_ids_and_notices_others():
    x = save_ratings()
    flags = "--data r.csv --labels r.csv --hidden 4 --loss multinomial"
    run(f"{flags} --epochs 2 --model whole")
    run(f"{flags} --epochs 1 --checkpoint c --model m")
    run(f"{flags} --epochs 2 --checkpoint c --resume --model m")
    assert Path("m").read_bytes() == Path("whole").read_bytes()
    save_triplets("r.csv", x, column="j{:02}")
    assert_refused(f"{flags} --epochs 3 --checkpoint c --resume --model m", "other ids")
    Path("c").write_bytes(Path("c").read_bytes().replace(b"i39\0", b"i99\0"))
    assert_refused("inspect c", "checksum")


def test_damaged_ids_are_refused():
    save_ratings()
    run(f"--data r.csv --labels r.csv {RECOMMEND} --model m")
    tensors, description = load_file("m"), described()
    ids = tensors["feature_ids"].tobytes()
    for changed, keys, phrase in [
        (ids.replace(b"i39", b"i99"), {}, "checksum"),
        (ids.replace(b"i39", b"i38"), {}, "repeat"),
        (ids[:-1], {}, "cut short"),
        (ids[:-4], {}, "39 ids"),
        (ids, {"output_ids": "layers.0.bias"}, "tensor of bytes"),
        (ids, {"index_base": 2}, "index base"),
        (ids, {"hash_features": 40, "hashes": "ids"}, "hashing"),
    ]:
        tensors["feature_ids"] = np.frombuffer(changed, "u1")
        save_file(tensors, "bad", {"sparsetrain": json.dumps(description | keys)})
        assert_refused("predict --model bad --data r.csv", "bad:", phrase)
