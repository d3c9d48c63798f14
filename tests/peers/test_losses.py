"""Each task's losses, and the weights of rows, beside Keras's."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
import scipy.special

from twin import CLASSES, ROWS, Twin, amounts, keras

losses = keras.losses
sigmoid = partial(losses.BinaryCrossentropy, from_logits=True)
softmax = partial(losses.CategoricalCrossentropy, from_logits=True)

CLICKS = (amounts(1)[:, 0] > 0.5).astype(np.int64)
ITEMS = 37
LABELS = (amounts(ITEMS) > 2).astype(np.float32)
SPARSE_LABELS = scipy.sparse.csr_array(LABELS)
WEIGHTS = np.random.default_rng(2).choice([0, 0.3, 1, 4], ROWS)


def summed(loss):
    """Keras averages a binary cross-entropy over the outputs."""
    return lambda labels, logits: logits.shape[1] * loss.call(labels, logits)


CASES = {
    "binary": ("", CLICKS, 1, sigmoid()),
    "binary, smoothed": ("--label-smoothing 0.2", CLICKS, 1, sigmoid(label_smoothing=0.2)),
    "soft labels": ("", scipy.special.softmax(amounts(5), axis=1), 5, softmax()),
    "classes, smoothed": (
        "--label-smoothing 0.2",
        np.eye(4)[CLASSES],
        4,
        softmax(label_smoothing=0.2),
    ),
    "labels": ("", LABELS, ITEMS, summed(sigmoid())),
    "sparse labels, smoothed": (
        "--label-smoothing 0.1",
        SPARSE_LABELS,
        ITEMS,
        summed(sigmoid(label_smoothing=0.1)),
    ),
    "multinomial": ("--loss multinomial", SPARSE_LABELS, ITEMS, softmax()),
    "mse": ("", amounts(1)[:, 0], 1, losses.MeanSquaredError()),
    "mse of many": ("", amounts(21), 21, losses.MeanSquaredError()),
    "mae of many": ("--loss mae", amounts(3), 3, losses.MeanAbsoluteError()),
    "huber": ("--loss huber", amounts(1), 1, losses.Huber()),
    "huber of many": ("--loss huber --huber-delta 0.4", amounts(3), 3, losses.Huber(0.4)),
}
# Adam would hide a gradient that is wrong by a constant factor.
SGD = "--optimizer sgd --lr 0.04 --momentum 0.9"


def twin_of(labels, outputs, loss, **options):
    return Twin(labels, loss, keras.optimizers.SGD(0.04, 0.9), outputs, **options)


@pytest.mark.parametrize("case", CASES)
def test_loss(case):
    flags, *task = CASES[case]
    twin_of(*task).fit().assert_followed_everywhere(f"{SGD} {flags}")


@pytest.mark.parametrize("case", ["binary", "soft labels", "labels", "mse of many"])
def test_sample_weights(case):
    flags, *task = CASES[case]
    np.save("w.npy", WEIGHTS)
    twin = twin_of(*task).fit(sample_weight=WEIGHTS)
    twin.assert_followed_everywhere(f"{SGD} {flags} --sample-weights w.npy")


def test_validation_takes_sample_weights():
    np.save("w.npy", WEIGHTS)
    best = keras.callbacks.EarlyStopping(patience=9, restore_best_weights=True)
    twin = Twin().fit(7, sample_weight=WEIGHTS, validation_split=0.2, callbacks=[best])
    twin.assert_followed_by("--lr 0.003 --patience 9 --sample-weights w.npy")


def test_class_weights_leave_validation_alone():
    best = keras.callbacks.EarlyStopping(patience=9, restore_best_weights=True)
    twin = twin_of(CLASSES, 4, None)
    twin.fit(7, class_weight={0: 3, 2: 0.25}, validation_split=0.2, callbacks=[best])
    twin.assert_followed_everywhere(
        f"{SGD} --patience 9 --class-weights 0=3,2=0.25 --no-weigh-validation"
    )


def test_balanced_class_weights():
    balanced = dict(enumerate(ROWS / (2 * np.bincount(CLICKS))))
    twin = twin_of(CLICKS, 1, sigmoid()).fit(class_weight=balanced)
    twin.assert_followed_by(f"{SGD} --class-weights balanced")


def test_down_sampled_negatives_shift_the_logit_in_training():
    shift = keras.layers.Lambda(lambda logits: logits - np.log(0.2))
    twin = twin_of(CLICKS, 1, sigmoid(), after=[shift]).fit()
    twin.assert_followed_by(f"{SGD} --negative-rate 0.2")
