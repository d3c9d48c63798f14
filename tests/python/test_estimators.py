"""What the estimators take, and how they fail and stop."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
import scipy.special

from harness import assert_same_tensors, save_problem, train

st = pytest.importorskip("sparsetrain", reason="the Python package was not built")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def classifier(**options):
    quick = dict(hidden_layer_sizes=8, max_iter=3, batch_size=16, random_state=0, n_jobs=1)
    return st.SparseMLPClassifier(**quick | options)


def test_every_format_gives_the_same_model():
    x, y = save_problem()
    x.data = np.ceil(x.data * 5)
    expected = classifier().fit(x, y).predict_proba(x)
    wide = x.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    strided = x.copy()
    strided.data = np.repeat(x.data, 2)[::2]
    forms = [wide, strided, x.toarray().tolist(), np.asfortranarray(x.toarray(), ">f4")]
    forms += [x.astype(dtype) for dtype in (np.float64, np.int8, np.longdouble)]
    for container in scipy.sparse.csr_matrix(x), scipy.sparse.csr_array(x):
        forms += [container.asformat(name) for name in ("csc", "coo", "lil", "dok", "bsr", "dia")]
    for form in forms:
        np.testing.assert_array_equal(classifier().fit(form, y).predict_proba(form), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize("batch_size", [2, 100])
def test_unsorted_and_repeated_indices_are_summed_and_left_as_they_are(dtype, batch_size):
    parts = np.array([1, 2, 3, 0, 4, 1], dtype), [2, 0, 2, 1, 1, 0], [0, 3, 3, 5, 6]
    x = scipy.sparse.csr_array(parts)
    for array in x.data, x.indices, x.indptr:
        array.flags.writeable = False
    dense = [[2, 0, 4], [0, 0, 0], [0, 4, 0], [1, 0, 0]]
    got, expected = (
        classifier(batch_size=batch_size, loss="multinomial").fit(m, m).predict_proba(m)
        for m in (x, dense)
    )
    np.testing.assert_array_equal(got, expected)
    assert (x.data.tolist(), x.indices.tolist()) == (parts[0].tolist(), parts[1])


def test_python_makes_no_copy_of_float32_csr():
    x = scipy.sparse.csr_array(np.ones((500, 1000), np.float32))
    y = np.arange(500) % 2
    tracemalloc.start()
    classifier(hidden_layer_sizes=(), max_iter=1).fit(x, y).predict(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.data.nbytes / 4


def test_labels_come_back_in_the_form_that_they_had():
    x, y = save_problem()
    options = dict(max_iter=40, learning_rate_init=0.05)
    for names in ["10", "9", "é"], [-1, 2**62, 2**62 + 1], [1.0, 2.0, 5.0], [True, False, True]:
        labels = np.array(names)[y]
        predicted = classifier(**options).fit(x, labels).predict(x)
        assert predicted.dtype == labels.dtype
        np.testing.assert_array_equal(predicted, labels)
    tags = x[:, :4] > 0
    sparse = classifier(**options).fit(x, tags).predict(x)
    np.testing.assert_array_equal(sparse.toarray(), tags.toarray())
    dense = classifier(**options).fit(x, tags.toarray()).predict(x)
    np.testing.assert_array_equal(dense, tags.toarray())


def test_a_row_counts_by_its_weight():
    x, y = np.ones((40, 1)), np.arange(40) % 2
    options = dict(hidden_layer_sizes=(), learning_rate_init=1.0, max_iter=100, solver="sgd")
    options |= dict(momentum=0, shuffle=False)
    for batch_size in 10, 40:
        model = classifier(batch_size=batch_size, **options).fit(x, y, 1 + 2 * y)
        assert model.predict_proba(x)[0, 1] == pytest.approx(0.75, abs=0.01)


def test_partial_fit_takes_the_steps_of_a_fit():
    x, y = save_problem(rows=9000, features=10)
    x, y = x[np.argsort(y)], np.array(["a", "b", "c"])[np.sort(y)]
    options = dict(shuffle=False, batch_size=100, learning_rate_init=0.001, initializer="he_normal")
    whole = classifier(max_iter=1, **options).fit(x, y)
    online = classifier(**options)
    for rows in slice(0, 100), slice(100, None):  # The first has one class.
        online.partial_fit(x[rows], y[rows], classes=["c", "b", "a"])
    np.testing.assert_allclose(online.predict_proba(x), whole.predict_proba(x), atol=1e-6)

    with pytest.raises(ValueError, match=r"classes that the model lacks: .*'d'"):
        online.partial_fit(x[:2], ["a", "d"])
    before = online.predict_proba(x)
    online.set_params(learning_rate_init=0).partial_fit(x[:100], y[:100])
    np.testing.assert_allclose(online.predict_proba(x), before, atol=1e-6)

    shuffled = classifier(batch_size=100, learning_rate_init=0.05)
    assert shuffled.partial_fit(x, y, ["a", "b", "c"]).score(x, y) > 0.7
    with pytest.raises(ValueError, match="needs classes"):
        classifier().partial_fit(x, y)


def test_top_k_ranks_the_unseen_items():
    x, _ = save_problem()
    model = classifier(loss="multinomial", sampled_softmax=5, early_stopping=True).fit(x, x)
    hidden = np.maximum(x @ model.coefs_[0] + model.intercepts_[0], 0)
    expected = scipy.special.softmax(hidden @ model.coefs_[1] + model.intercepts_[1], axis=1)
    expected[x.toarray() > 0] = 0
    items, scores = model.predict_top_k(x, 3, exclude_seen=True)
    np.testing.assert_allclose(scores, -np.sort(-expected)[:, :3], rtol=1e-5)
    np.testing.assert_allclose(scores, np.take_along_axis(expected, items, 1), rtol=1e-5)
    assert 0 < max(model.validation_scores_) <= 1  # NDCG


@pytest.mark.parametrize(
    ("options", "error", "phrase"),
    [
        ({"solver": "lbfgs"}, ValueError, 'solver takes adam.*, not "lbfgs"'),
        ({"loss": "huber"}, ValueError, "loss must be one of"),
        ({"hidden_layer_sizes": (8, 0)}, ValueError, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": 1.5}, TypeError, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": (10**8, 10**8)}, (ValueError, RuntimeError), "hidden_layer_sizes"),
        ({"learning_rate_init": -1}, ValueError, "^learning_rate_init must be"),
        ({"beta_1": "high"}, TypeError, "beta_1 must be a number, not 'high'"),
        ({"shuffle": "no"}, TypeError, "shuffle"),
        ({"dropout": 1}, ValueError, "^dropout"),
        ({"alpha": np.nan}, ValueError, "alpha"),
        ({"early_stopping": True, "validation_fraction": 2}, ValueError, "^validation_fraction"),
        ({"device": "cpu", "gpus": 2}, ValueError, "gpus 2 and device cpu"),
        ({"solver": "sgd", "learning_rate_init": 1e30}, RuntimeError, "Lower learning_rate_init"),
    ],
)
def test_a_failed_fit_names_the_parameter_and_keeps_the_model(options, error, phrase):
    x, y = save_problem()
    model = classifier().fit(x, y)
    before, good = model.predict_proba(x), model.get_params()
    with pytest.raises(error, match=phrase):
        model.set_params(**options).fit(x[:, :20], y > 0)
    np.testing.assert_array_equal(model.set_params(**good).predict_proba(x), before)


@pytest.mark.parametrize("rows", [10, 9000])
def test_a_damaged_matrix_is_refused_at_the_callers_row(rows):
    x, y = scipy.sparse.csr_array(np.ones((rows, 4))), np.arange(rows) % 2
    model = classifier(max_iter=1, batch_size=500).fit(x, y)
    x.indices[-1] = 4
    for call in model.predict, lambda x: model.fit(x, y), lambda x: model.partial_fit(x, y):
        with pytest.raises(ValueError, match=f"row {rows - 1} has index 4, but there are 4"):
            call(x)


def test_labels_and_warm_starts_that_cannot_work_are_refused():
    x, y = save_problem()
    with pytest.raises(ValueError, match="from 0 to 1"):
        classifier().fit(x, np.c_[y, y])
    model = classifier(warm_start=True).fit(x, y)
    with pytest.raises(ValueError, match="one class for each row"):
        model.fit(x, x > 0)
    with pytest.raises(ValueError, match=r"^the model: its hidden widths are \[8\], not \[4\]"):
        model.set_params(hidden_layer_sizes=4).fit(x, y)


def test_amounts_may_be_sparse():
    x, y = save_problem()
    got, expected = (
        st.SparseMLPRegressor(4, max_iter=2, random_state=0).fit(x, amounts).predict(x)
        for amounts in (scipy.sparse.coo_array(y), y)
    )
    np.testing.assert_array_equal(got, expected)


def test_ctrl_c_from_another_thread_stops_a_fit_inside_an_epoch():
    """That thread can run only if the fit has released the GIL."""
    x = scipy.sparse.csr_array(np.ones((500_000, 1), np.float32))
    model = classifier(hidden_layer_sizes=(500, 500), batch_size=1, max_iter=1)
    main, over = threading.get_ident(), threading.Event()

    def interrupt():
        while not over.wait(0.05):
            if "trainer.fit(" in traceback.format_stack(sys._current_frames()[main])[-1]:
                return os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(x, np.arange(x.shape[0]) % 2)
    finally:
        over.set()
        signal.signal(signal.SIGINT, before)
    assert not hasattr(model, "classes_")


def test_threads_may_share_a_model():
    x, y = save_problem()
    model = classifier(n_jobs=2).fit(x, y)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: model.predict_proba(x[[row]]), range(60)))
    np.testing.assert_array_equal(np.vstack(rows), model.predict_proba(x))


def test_ctrl_c_keeps_the_epochs_that_are_done(monkeypatch):
    x, y = save_problem()

    def report_epoch(line, flush):
        if line.startswith("epoch 2:"):
            raise KeyboardInterrupt

    model = classifier(max_iter=99, verbose=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("builtins.print", report_epoch)
        model.fit(x, y)
    assert model.n_iter_ == 2
    np.testing.assert_array_equal(
        model.predict_proba(x), classifier(max_iter=2).fit(x, y).predict_proba(x)
    )


def test_a_first_fit_that_diverges_keeps_its_best_weights():
    x, _ = save_problem()
    y = x @ np.linspace(-1, 1, 40)
    options = dict(solver="sgd", learning_rate_init=0.6, early_stopping=True, n_iter_no_change=999)
    model = st.SparseMLPRegressor((), **options, random_state=0)
    with pytest.raises(RuntimeError, match="Lower learning_rate_init"):
        model.fit(x * 3, y)
    assert np.isfinite(model.predict(x)).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"table_precision": "bf16"}, {"table_precision": "bf16", "solver": "rowwise_adagrad"}],
)
def test_a_bad_batch_fails_its_own_call_and_leaves_the_model_as_it_was(options):
    x, y = save_problem()
    model, twin = (classifier(**options).partial_fit(x, y, [0, 1, 2]) for _ in range(2))
    before = model.predict_proba(x)
    with pytest.raises(RuntimeError, match=r"by step [5-8], so this update has changed nothing"):
        model.partial_fit(x * 1e25, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(x), before)
    after = [each.partial_fit(x, y).predict_proba(x) for each in (model, twin)]
    np.testing.assert_array_equal(*after)
    assert model.loss_curve_ == twin.loss_curve_


def test_threads_see_whole_fits_and_lose_no_update():
    x, y = save_problem()
    model = classifier().fit(x, y)
    names = np.array(list("abc"))
    expected = [model.predict(x).tolist(), classifier().fit(x, names[y % 2]).predict(x).tolist()]
    with ThreadPoolExecutor(3) as pool:
        fits = pool.submit(lambda: [model.fit(x, each) for each in [names[y % 2], y] * 20])
        while not fits.done():
            assert model.predict(x).tolist() in expected
        fits.result()
        online = classifier()
        list(pool.map(lambda _: online.partial_fit(x, y, [0, 1, 2]), range(30)))
    assert online.n_iter_ == 30


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_uses_refits_and_drops_a_model_that_another_thread_is_using():
    x, y = save_problem(3000)
    models = [classifier(hidden_layer_sizes=256, max_iter=1, n_jobs=2).fit(x, y)]
    expected, over = models[0].predict_proba(x), threading.Event()

    def keep_predicting():
        while not over.is_set():
            models[0].predict_proba(x)

    def child():
        np.testing.assert_array_equal(models[0].predict_proba(x), expected)
        models[0].partial_fit(x[:50], y[:50]).fit(x[:50], y[:50])
        models.clear()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_predicting)
        try:
            for _ in range(4):
                process = multiprocessing.get_context("fork").Process(target=child)
                process.start()
                process.join(60)
                process.kill()
                assert process.exitcode == 0
        finally:
            over.set()


def test_a_small_probability_of_either_class_is_not_rounded_to_zero():
    x, y = save_problem(classes=2)
    model = classifier().fit(x, y)
    logits = model.decision_function(x * 500).astype(np.float64)
    assert logits.max() > 20
    expected = scipy.special.log_expit(np.c_[-logits, logits])
    np.testing.assert_allclose(model.predict_log_proba(x * 500), expected, rtol=1e-5, atol=1e-30)
    np.testing.assert_allclose(
        model.predict_proba(x * 500), np.exp(expected), rtol=1e-5, atol=1e-30
    )


@pytest.mark.parametrize("task", ["classes", "amounts"])
def test_the_defaults_are_the_commands(task):
    x, y = save_problem(600, noise=0.5)
    kind, y = (
        (st.SparseMLPClassifier, y) if task == "classes" else (st.SparseMLPRegressor, 1e5 * y + 0.5)
    )
    np.save("y.npy", y)
    result = train("--epochs 200")
    model = kind(random_state=0).fit(x, y)
    assert model.chosen_ == result["chosen"]
    assert model.n_iter_ == len(model.validation_scores_) == len(result["epochs"]) < 200
    model.save("python")
    assert_same_tensors("python", "m", 0)


def test_a_learning_rate_brings_back_scikit_learns_defaults():
    x, y = save_problem(600)
    model = st.SparseMLPClassifier(8, learning_rate_init=0.01, max_iter=3).fit(x, y)
    assert (model.chosen_, model.validation_scores_) == ("", None)


def test_tune_and_refit_are_parameters():
    x, y = save_problem(300)
    model = st.SparseMLPClassifier(8, max_iter=5, dropout=0, tune=1000, refit=True).fit(x, y)
    assert "--lr" in model.chosen_
    assert model.n_iter_ == len(model.loss_curve_) > 0
    assert model.score(x, y) > 0.6
