"""Multi-layer perceptrons for sparse input, as scikit-learn estimators, and a recommender."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _core

__all__ = [
    "Recommender",
    "SparseMLPClassifier",
    "SparseMLPRegressor",
    "export_onnx",
    "hashed_columns",
]
__version__ = _core.version

if TYPE_CHECKING:
    from ._classifier import SparseMLPClassifier
    from ._export import export_onnx, hashed_columns
    from ._recommender import Recommender
    from ._regressor import SparseMLPRegressor
else:
    # The command starts through this package, and should not wait for scikit-learn to load.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = ["._recommender", "._classifier", "._regressor", "._export", "._export"]
        return getattr(import_module(modules[__all__.index(name)], __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
