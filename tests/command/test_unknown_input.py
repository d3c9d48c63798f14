"""Input that a model does not know, or that is incomplete, never passes without a word."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from harness import (
    DATA,
    assert_refused,
    other_warnings,
    predict,
    report,
    run,
    save_problem,
    shared,
    train,
)
from parts import libsvm, save_parts

RECOMMEND = "--data r.csv --labels r.csv --loss multinomial --epochs 2 --model m"


def ratings(user="{}", item="{}", users=range(101, 113)):
    lines = [
        f"{user.format(u)},{item.format(500 + u * k % 20)},1\n" for u in users for k in (1, 3, 7)
    ]
    return "user,item,value\n" + "".join(lines)


@pytest.mark.parametrize("flags", ["", "--hash-features 64"])
def test_a_whole_number_is_one_id_with_or_without_a_fraction_of_zero(flags):
    Path("r.csv").write_text(ratings())
    Path("floats.csv").write_text(ratings("{}.0", "{}.00"))
    np.save("y.npy", np.arange(12) % 2)
    run(f"--data r.csv --labels y.npy --epochs 2 --model m {flags}")
    assert np.array_equal(predict(data="floats.csv"), predict(data="r.csv"))


def test_so_it_is_in_labels_and_across_parts():
    Path("r.csv").write_text(ratings())
    Path("floats.csv").write_text(ratings(item="{}.0"))
    run(RECOMMEND)
    evaluate = "evaluate --model m --data r.csv --labels"
    assert run(f"{evaluate} floats.csv").stdout == run(f"{evaluate} r.csv").stdout
    save_parts("parts", [ratings(), ratings("{}.0", "{}.0")])
    assert [report("inspect parts")[key] for key in ("rows", "columns")] == [
        12,
        report("inspect r.csv")["columns"],
    ]


def test_mostly_unknown_ids_are_refused_with_one_of_each_side():
    Path("r.csv").write_text(ratings(item="sku{}"))
    Path("upper.csv").write_text(ratings(item="SKU{}"))
    run(RECOMMEND)
    for command in [
        "predict --model m --data upper.csv --output p.csv",
        "evaluate --model m --data upper.csv --labels r.csv",
        "evaluate --model m --data r.csv --labels upper.csv",
        f"{RECOMMEND} --validation-data upper.csv --validation-labels r.csv",
    ]:
        assert_refused(command, "upper.csv: ", "SKU5", "sku5", "--allow-unknown")
        allowed = run(f"{command} --allow-unknown --quiet --json")
        (warning,) = other_warnings(json.loads(allowed.stdout))
        assert warning.startswith("Ignored") and allowed.stderr.count(f"Warning: {warning}\n") == 1


def test_the_features_that_a_file_has_are_counted_without_its_labels():
    Path("r.csv").write_text(ratings())
    Path("one.csv").write_text("user,item,value\n101,501,1\n102,502,1\n")
    run(RECOMMEND)
    assert "2 rows, 2 features" in run("evaluate --model m --data one.csv --labels r.csv").stderr


def test_words_for_a_missing_id_are_pointed_out():
    Path("r.csv").write_text(ratings(users=range(12)) + "NULL,501,1\n\\N,502,1\n1,NA,1\n")
    said = run(f"{RECOMMEND} --quiet").stderr
    assert "Skipped 2 lines" in said
    assert "has NA among its column ids" in said


def save_words(rows=400, features=300):
    """As in real text, neighbouring features differ in how common they are."""
    random = np.random.default_rng(0)
    x = random.random((rows, features)) < random.permutation(1 / np.arange(2, features + 2))
    x[0, 0] = True
    x = scipy.sparse.csr_matrix(x, dtype=np.float32)
    scipy.sparse.save_npz("x.npz", x)
    np.save("y.npy", np.arange(rows) % 2)
    return x, np.arange(rows) % 2


@pytest.mark.parametrize("flags", ["", "--hash-features 5000", "--memory-limit 24K --batch-size 8"])
@pytest.mark.parametrize("base", [0, 1])
def test_libsvm_text_that_is_one_column_off_is_refused(base, flags):
    x, y = save_words()
    Path("x.svm").write_text(libsvm(x, y, base))
    run(f"--data x.svm --epochs 1 --model m {flags}")
    # Neither the first feature nor the last gives these away.
    inner = x.multiply(np.isin(np.arange(300), range(2, 298))).tocsr()
    inner.eliminate_zeros()
    Path("same.svm").write_text(libsvm(inner, y, base))
    Path("off.svm").write_text(libsvm(inner, y, 1 - base))
    expected = predict(data="same.svm")
    assert_refused("evaluate --model m --data off.svm", "off.svm: ", "--allow-unknown")
    if "hash" not in flags:
        assert np.array_equal(predict(f"--index-base {1 - base}", "off.svm"), expected)


def test_converts_own_output_is_read_as_it_was_meant():
    x, y = save_words()
    dump_svmlight_file(x, y, "x.svm")
    run("--data x.svm --epochs 1 --model m")
    run("convert x.npz out.svm --labels y.npy")
    assert np.array_equal(predict(data="out.svm"), predict())


@pytest.mark.unsanitized
def test_real_rows_of_one_class_pass_unless_they_are_one_column_off():
    x, y = (
        scipy.sparse.load_npz(shared("data/adult/x_test.npz")),
        np.load(shared("data/adult/y_test.npy")),
    )
    dump_svmlight_file(x, y, "x.svm")
    run("--data x.svm --epochs 0 --model m")
    for rows in slice(10), y == 1:
        for base, status in (0, 0), (1, 2):
            dump_svmlight_file(x[rows], y[rows], "some.svm", zero_based=base == 0)
            run("evaluate --model m --data some.svm", status)


def test_one_changed_bit_of_a_models_description_is_refused():
    x, y = save_problem()
    Path("x.svm").write_text(libsvm(x, y))
    run("--data x.svm --epochs 1 --model m")
    whole = Path("m").read_bytes()
    for sound, flipped in (
        (b'index_base\\":1', b'index_base\\":0'),
        (b"[0,1,2]", b"[0,1,3]"),
        (b"relu", b"gelu"),
    ):
        assert whole.count(sound) == 1
        Path("bad").write_bytes(whole.replace(sound, flipped))
        assert_refused("predict --model bad --data x.svm", "bad: ", "checksum")


def test_missing_empty_and_cut_parts_are_reported():
    x, y = save_problem()
    Path("parts").mkdir()
    for number in 0, 1, 3, 4:
        Path(f"parts/part-0000{number}").write_text(libsvm(x, y) * (number != 1))
    Path("parts/part-00004").write_text(libsvm(x, y)[:-3])
    for command in "--epochs 0 --model m --data", "inspect", "evaluate --model m --data":
        result = run(f"{command} parts --quiet --json")
        found = json.loads(result.stdout)
        assert "4 parts" in found["notes"][0] and "1 " in found["notes"][0]
        gap, cut = sorted(found["warnings"], key=lambda warning: "part-00004" in warning)
        assert "part-00002" in gap and "cut" in cut
        assert result.stderr.count("Warning: ") == 2


def test_a_trainings_json_has_the_notes_and_warnings_on_its_data():
    Path("r.csv").write_text(ratings())
    np.save("y.npy", np.arange(12) % 2)
    assert "order" in report("--data r.csv --labels y.npy --epochs 0 --quiet")["notes"][-1]
    save_problem()
    assert "warnings" not in train("--epochs 0")


def test_numpys_new_strings_get_a_remedy_that_works():
    save_problem()
    y = np.array(["ant", "bee"] * 30, dtype=np.dtypes.StringDType())
    with pytest.warns(UserWarning, match="pickle"):
        np.save("y.npy", y)
    assert_refused(DATA, "numpy.array(list(y))")
    np.save("y.npy", np.array(list(y)))
    train("--epochs 0")
