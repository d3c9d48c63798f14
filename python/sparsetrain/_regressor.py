from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from . import _core
from ._estimator import SparseMLP
from ._examples import Matrix, as_csr

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(repr=False, eq=False, kw_only=True)
class SparseMLPRegressor(RegressorMixin, SparseMLP):  # type: ignore[misc]
    """A multi-layer perceptron for one or more amounts, on sparse or dense rows.

    The parameters are those of scikit-learn's MLPRegressor and some of the command's flags:
    docs/reference/python.md lists them.
    """

    loss: str = "squared_error"

    _LOSSES: ClassVar = {"squared_error": "mse", "absolute_error": "mae", "huber": "huber"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def partial_fit(self, X: Matrix, y: Matrix, sample_weight: ArrayLike | None = None) -> "Self":
        """Steps through the rows once."""
        self._partial_fit(X, y, sample_weight, None)
        return self

    def predict(self, X: Matrix) -> NDArray[np.float64]:
        """[rows] for a model of one output, and otherwise [rows, outputs]."""
        values = self._snapshot()._scores(X).astype(np.float64)
        return values[:, 0] if values.shape[1] == 1 else values

    def _l2_per_alpha(self, batch_weight: float) -> float:
        # scikit-learn weighs alpha against half the sum of a row's errors, and not their mean.
        return super()._l2_per_alpha(batch_weight) * 2 / self.n_outputs_

    def _checked_labels(self, y: Matrix) -> Matrix:
        return y if y.ndim == 2 else y.reshape(-1, 1)

    def _new_schema(
        self, features: int, y: Matrix, classes: ArrayLike | None, metadata: dict[str, str]
    ) -> _core.Schema:
        return _core.Schema(features, "regression", [], y.shape[1], metadata)

    def _adopt_schema(self, schema: _core.Schema) -> None:
        if schema.task != "regression":
            raise ValueError(f"This model is {schema.task}. Open it with SparseMLPClassifier.load.")

    def _label_matrix(self, y: Matrix) -> Matrix:
        return as_csr(y.tocsr() if scipy.sparse.issparse(y) else y)
