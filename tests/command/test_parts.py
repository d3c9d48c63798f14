"""A folder or a pattern of part files loads as one file with the same rows does."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from harness import assert_refused, predict, report, run, save_problem, train
from parts import cut, libsvm, save_libsvm_parts, save_parts

RUN = "--hidden 4 --epochs 1 --threads 1"


def model_of(flags):
    run(f"{flags} {RUN} --model m")
    return Path("m").read_bytes()


def facts(flags):
    return {**report(f"inspect {flags}"), "format": None, "notes": None}


def test_matrices_with_labels_and_weights_in_parts_or_whole():
    x, y = save_problem(100)
    weights = np.linspace(0, 2, 100)
    np.save("w.npy", weights)
    for folder, rows in {"xs": x, "ys": y, "ws": weights}.items():
        save_parts(folder, cut(rows))
    expected = model_of("--data x.npz --labels y.npy --sample-weights w.npy")
    assert model_of("--data xs --labels ys/part-* --sample-weights w.npy") == expected
    assert model_of("--data x.npz --labels ys --sample-weights ws") == expected
    assert np.array_equal(predict(data="xs"), predict())


@pytest.mark.parametrize("base", [0, 1])
def test_libsvm_parts_share_one_index_base_width_and_list_of_classes(base):
    x, y = save_problem(100, density=0.05)
    x = scipy.sparse.hstack([np.eye(100, 1, -50), x], "csr", np.float32)  # One part has index 0.
    names = np.array(["007", "8.0", "nine"])[y]
    Path("whole.svm").write_text(libsvm(x, names, base))
    save_libsvm_parts("parts", x, names, base)
    assert model_of("--data parts") == model_of("--data whole.svm")


def test_numbers_keep_their_spelling_where_another_part_has_names():
    texts = ["007 1:1\n+1 2:1\n", "V10 1:2\n007 2:2\n"]
    save_parts("parts", texts)
    run(f"--data parts {RUN} --model m")
    assert report("inspect m")["classes"] == ["+1", "007", "V10"]
    save_parts("unclear", ["7 1:1\n", *texts])
    assert_refused("--data unclear", "unclear/part-1.gz: ", "007", "one way")


def test_a_part_of_single_labels_or_none_goes_with_lists():
    texts = ["1 1:1\n0 2:1\n", " 3:1\n", "0,2 1:2\n", "1\n1\n"]
    Path("whole.svm").write_text("".join(texts))
    save_parts("parts", texts)
    assert model_of("--data parts") == model_of("--data whole.svm")
    save_parts("spaced", [*texts[:3], "1 1:1\n \n"])
    assert_refused("--data spaced", "spaced/part-3: ", "one space")


def test_triplets_of_one_row_may_lie_in_several_parts():
    header = "user,item,count\n"
    lines = ["zoe,tea,1\nann,jam,2\n", "", "bob,ham,1\nzoe,tea,3\n", "ann,egg,1\nbob,tea,1\n"]
    Path("whole.csv").write_text(header + "".join(lines))
    save_parts("parts", [header + text for text in lines])
    flags = "--loss multinomial --validation-split 0"
    expected = model_of(f"--data whole.csv --labels whole.csv {flags}")
    assert model_of(f"--data parts --labels parts {flags}") == expected
    save_parts("ys", ["id,label\nzoe,a\n", "id,label\n", "id,label\nbob,b\nann,a\n"])
    Path("y.csv").write_text("id,label\nann,a\nbob,b\nzoe,a\n")
    assert model_of("--data parts --labels ys") == model_of("--data whole.csv --labels y.csv")


def test_partition_folders_are_entered_and_markers_passed_over():
    save_parts("table/day=2", ["1 2:20\n"])
    save_parts("table/day=10", ["0 1:1\n"])
    for marker in ("_committed_1", "_metadata", "part-0.crc", ".hidden"):
        Path("table", marker).write_text("not rows")
    Path("whole.svm").write_text("1 2:20\n0 1:1\n")
    assert facts("table") == facts("table/day=*") == facts("whole.svm")
    run("convert table joined.svm")
    assert Path("joined.svm").read_text() == "# Column indices are one-based\n1 2:20\n0 1:1\n"


def test_parts_that_disagree_are_named():
    x, y = save_problem(100)
    save_parts("widths", [x[:50], x[50:, :39]])
    assert_refused("--data widths --labels y.npy", "widths/part-1: ", "39 columns", "part-0 has 40")
    save_parts("kinds", [x, y])
    assert_refused("--data kinds --labels y.npy", "kinds/part-1: ", "a dense array")
    save_parts("bases", ["# Column indices are one-based\n1 1:1\n", "0 0:1\n"])
    assert_refused("--data bases", "bases/part-1.gz: ", "index 0", "bases/part-0")
    save_parts("faulty", ["1 1:1\n", "0 1:1\n1 2:x\n"])
    assert_refused("--data faulty", "faulty/part-1.gz: ", "line 2")
    save_parts("xs", [x[:50], x[50:]])
    save_parts("shifted", [y[:51], y[51:]])
    assert_refused(
        "--data xs --labels shifted", "shifted/part-0: ", "51 labels", "xs/part-0 has 50"
    )
    train(RUN)
    save_parts("strange", [y[:50], np.where(np.arange(50) == 7, 9, y[50:])])
    assert_refused("evaluate --model m --data xs --labels strange", "row 7 of strange/part-1")


def test_folders_that_are_not_whole_and_outputs_among_the_parts_are_refused():
    assert_refused("--data absent/part-*", "no file matches")
    save_parts("empty", ["", ""])
    assert_refused("--data empty", "empty: ", "no rows")
    save_parts("job", ["1 1:1\n0 2:1\n"])
    assert_refused("--data job --model job/m", "job/m: ", "taken for a part")
    assert_refused("--data job/part-* --model job/part-0", "destroy an input")
    save_parts("job/_temporary/0", ["1 1:1\n"])
    Path("job/_SUCCESS").unlink()
    assert_refused("--data job", "has not finished")
