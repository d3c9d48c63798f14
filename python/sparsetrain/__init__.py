"""Multi-layer perceptrons for sparse input, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _core

__all__ = ["SparseMLPClassifier", "SparseMLPRegressor", "export_onnx", "hashed_columns"]
__version__ = _core.version

if TYPE_CHECKING:
    from ._classifier import SparseMLPClassifier
    from ._export import export_onnx, hashed_columns
    from ._regressor import SparseMLPRegressor
else:
    # The command starts through this package, and should not wait for scikit-learn to load.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = ["._classifier", "._regressor", "._export", "._export"][__all__.index(name)]
        return getattr(import_module(module, __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
