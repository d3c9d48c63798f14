import re
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse
import scipy.special
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from . import _core
from ._estimator import SparseMLP
from ._examples import Matrix, as_csr

if TYPE_CHECKING:
    from typing_extensions import Self


def _name_of(label: Any) -> bytes:
    """As the command would name it, had it read the label from a .npy file."""
    if isinstance(label, str):
        return label.encode(errors="surrogateescape")
    is_whole = isinstance(label, int | float) and label == int(label)
    return str(int(label) if is_whole else label).encode()


def _type_of(labels: NDArray[Any]) -> str:
    """That of text is given without a length, since retraining may add a longer class."""
    if labels.dtype == object and not isinstance(labels[0], str):
        labels = np.array(labels.tolist())
    return labels.dtype.kind if labels.dtype.kind in "OUT" else labels.dtype.name


def _labels_named(names: list[bytes], label_type: str | None) -> NDArray[Any]:
    texts = [name.decode(errors="surrogateescape") for name in names]
    guessed = np.array(texts)
    if all(re.fullmatch("0|-?[1-9][0-9]{0,18}", text) for text in texts):
        numbers = [int(text) for text in texts]
        if max(map(abs, numbers)) < 2**63:
            guessed = np.array(numbers)
    if label_type is not None:
        # The command's --init may have added a class of another type.
        with suppress(TypeError, ValueError, OverflowError):
            typed = (np.array(texts) if label_type in "OUT" else guessed).astype(label_type)
            if [_name_of(label) for label in typed.tolist()] == names:
                return typed
    return guessed


@dataclass(repr=False, eq=False, kw_only=True)
class SparseMLPClassifier(ClassifierMixin, SparseMLP):  # type: ignore[misc]
    """A multi-layer perceptron for classes or sets of labels, on sparse or dense rows.

    `y` is a class for each row, or a dense or sparse matrix with a column for each label. The
    parameters are those of scikit-learn's MLPClassifier and some of the command's flags:
    docs/reference/python.md lists them.
    """

    loss: str = "log_loss"

    _LOSSES: ClassVar = {"log_loss": "sigmoid", "multinomial": "multinomial"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def partial_fit(
        self,
        X: Matrix,
        y: Matrix,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> "Self":
        """Steps through the rows once. The first call names all `classes`, unless y is a matrix."""
        if not self.__sklearn_is_fitted__():
            if classes is None and np.shape(y)[1:] in [(), (1,)]:
                raise ValueError("The first call to partial_fit needs classes: name them all.")
        elif classes is not None and set(np.unique(classes)) != set(self.classes_):
            raise ValueError(f"classes={classes!r} differ from the model's, {self.classes_!r}.")
        self._partial_fit(X, y, sample_weight, classes)
        return self

    def predict(self, X: Matrix) -> Matrix:
        """The likeliest class or, for labels, a matrix with 1 where the probability is over 1/2.

        That matrix is sparse if the fit's y was, or if the model was loaded from a file.
        """
        model = self._snapshot()
        is_multilabel = model._task() == "multilabel"
        parts = (values for values, _ in model._scored_parts(X, logits=not is_multilabel))
        if not is_multilabel:
            picks = [z[:, 0] > 0 if z.shape[1] == 1 else z.argmax(axis=1) for z in parts]
            return model.classes_[np.concatenate(picks, dtype=np.intp)]
        chosen = scipy.sparse.vstack([scipy.sparse.csr_array(p > 0.5, dtype=int) for p in parts])
        return chosen if model._predicts_sparse else chosen.toarray()

    def predict_proba(self, X: Matrix) -> NDArray[np.float32]:
        """A column for each of `classes_`."""
        model = self._snapshot()
        if model._task() != "binary":
            return model._scores(X)
        # 1 - p would round a small probability to 0.
        logits = model._scores(X, logits=True)
        return np.asarray(scipy.special.expit(np.hstack([-logits, logits])))

    def predict_log_proba(self, X: Matrix) -> NDArray[np.float32]:
        model = self._snapshot()
        if model._task() == "multilabel":
            with np.errstate(divide="ignore"):
                return np.log(model._scores(X))
        logits = model._scores(X, logits=True)
        if model._task() == "binary":
            return np.asarray(scipy.special.log_expit(np.hstack([-logits, logits])))
        return np.asarray(scipy.special.log_softmax(logits, axis=1))

    def decision_function(self, X: Matrix) -> NDArray[np.float32]:
        """Logits: a column for each of `classes_` or, with two classes, the second's log-odds."""
        model = self._snapshot()
        logits = model._scores(X, logits=True)
        if model._task() == "binary":
            return logits[:, 0]
        if model._task() == "multiclass" and model.n_outputs_ == 2:
            return logits[:, 1] - logits[:, 0]
        return logits

    def predict_top_k(
        self, X: Matrix, k: int, *, exclude_seen: bool = False
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Each row's `k` best positions in `classes_` and their probabilities, best first.

        `exclude_seen` leaves out a row's own features, where they are the same items as the labels.
        A row with too few left ends in -1 and NaN.
        """
        check_scalar(k, "k", Integral, min_val=1)
        values, items = zip(
            *self._snapshot()._scored_parts(X, k=k, exclude_seen=exclude_seen), strict=True
        )
        return np.concatenate(items), np.concatenate(values)

    def _task(self) -> str:
        check_is_fitted(self)
        return self._weights.schema.task

    def _checked_labels(self, y: Matrix) -> Matrix:
        if y.ndim == 2 and y.shape[1] > 1:
            return y
        y = column_or_1d(y.toarray() if scipy.sparse.issparse(y) else y, warn=True)
        check_classification_targets(y)
        return y

    def _new_schema(
        self, features: int, y: Matrix, classes: ArrayLike | None, metadata: dict[str, str]
    ) -> _core.Schema:
        self._predicts_sparse = scipy.sparse.issparse(y)
        if y.ndim == 2:
            self.classes_: NDArray[Any] = np.arange(y.shape[1])
            return _core.Schema(features, "multilabel", [], y.shape[1], metadata)
        self.classes_ = np.unique(y if classes is None else classes)
        if len(self.classes_) < 2:
            raise ValueError("There is only one class. Training needs two or more.")
        task = "binary" if len(self.classes_) == 2 else "multiclass"
        names = [_name_of(label) for label in self.classes_.tolist()]
        if _labels_named(names, None).dtype != self.classes_.dtype:
            metadata = metadata | {"label_type": _type_of(self.classes_)}
        return _core.Schema(features, task, names, 0, metadata)

    def _adopt_schema(self, schema: _core.Schema) -> None:
        if schema.task == "regression":
            raise ValueError("This model is a regression. Open it with SparseMLPRegressor.load.")
        self.classes_ = _labels_named(schema.output_names(), schema.metadata.get("label_type"))
        self._predicts_sparse = True

    def _label_matrix(self, y: Matrix) -> Matrix:
        is_multilabel = self._task() == "multilabel"
        if is_multilabel != (y.ndim == 2):
            needed = "a column for each label" if is_multilabel else "one class for each row"
            raise ValueError(f"y has shape {y.shape}, but this model needs {needed}.")
        if is_multilabel:
            labels = as_csr(y)
            most = 1 if self.loss == "log_loss" else np.inf
            if labels.data.min(initial=0) < 0 or labels.data.max(initial=0) > most:
                raise ValueError(
                    "A matrix of labels holds values from 0 to 1 or, with loss='multinomial', "
                    "counts. Pass y > 0, or use SparseMLPRegressor for amounts."
                )
            return labels
        # By name, since the command's models do not keep the labels' type.
        positions = {name: i for i, name in enumerate(self._weights.schema.output_names())}
        given, rows = np.unique(y, return_inverse=True)
        columns = np.array([positions.get(_name_of(label), -1) for label in given.tolist()])
        if columns.min() < 0:
            raise ValueError(
                f"y has classes that the model lacks: {given[columns < 0]!r}. Name them all in "
                "the first call to partial_fit, or fit afresh."
            )
        one_hot = np.ones(len(y), np.float32), columns[rows], np.arange(len(y) + 1)
        return scipy.sparse.csr_array(one_hot, shape=(len(y), len(positions)))
