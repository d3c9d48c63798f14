"""A linear model and LightGBM, tuned on a tenth of the training rows. Each returns test scores."""

from collections.abc import Callable
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, SplineTransformer
from sklearn.svm import LinearSVC

from benchmarks.quality.data_sets import Array, DataSet, Rows

Scorer = Callable[[Rows], Array]


def _encoded(x: pd.DataFrame, test: pd.DataFrame) -> tuple[Rows, Rows]:
    """One-hot categories, and splines of each number's rank."""
    numbers = list(x.select_dtypes("number"))
    splines = make_pipeline(
        SimpleImputer(strategy="constant", fill_value=-1_000_000),
        QuantileTransformer(random_state=0),
        SplineTransformer(n_knots=24, degree=1, sparse_output=True),
    )
    categories = OneHotEncoder(min_frequency=3, handle_unknown="infrequent_if_exist")
    encoder = make_column_transformer((splines, numbers), remainder=categories, sparse_threshold=1)
    return encoder.fit_transform(x), encoder.transform(test)


def linear(data: DataSet, x: Rows, y: Array, test: Rows, seed: int) -> Array:
    """The kind of linear model that does best at each score, refitted on all rows."""
    if isinstance(x, pd.DataFrame):
        x, test = _encoded(x, test)
    strengths = np.geomspace(0.01, 300, 10)
    if data.score == "AUC":
        models = [LogisticRegression(C=1 / each, solver="liblinear") for each in strengths]
    elif data.score == "accuracy":
        models = [LinearSVC(C=1 / each, random_state=seed) for each in strengths[2:7]]
    else:
        models = [Ridge(each) for each in strengths]
    if data.score == "precision@1":  # Ridge solves for all labels at once only on dense rows.
        x, test = x.toarray(), test.toarray()

    def scores(model: Any, rows: Rows) -> Array:
        return np.asarray(getattr(model, "decision_function", model.predict)(rows))

    x_fit, x_held, y_fit, y_held = train_test_split(x, y, test_size=0.1, random_state=seed)
    best = min(
        models, key=lambda model: data.badness(y_held, scores(model.fit(x_fit, y_fit), x_held))
    )
    return scores(clone(best).fit(x, y), test)


def _boosted(
    options: dict[str, Any], x_fit: Rows, x_held: Rows, y_fit: Array, y_held: Array
) -> Scorer:
    if y_fit.ndim == 2:
        each = [
            _boosted(options, x_fit, x_held, *pair) for pair in zip(y_fit.T, y_held.T, strict=True)
        ]
        return lambda rows: np.stack([scorer(rows) for scorer in each], axis=1)
    stop = lightgbm.early_stopping(30, verbose=False)
    fitted, held = lightgbm.Dataset(x_fit, y_fit), lightgbm.Dataset(x_held, y_held)
    booster = lightgbm.train(options, fitted, 3000, [held], callbacks=[stop])
    return lambda rows: np.asarray(booster.predict(rows))


def boosting(data: DataSet, x: Rows, y: Array, test: Rows, seed: int) -> Array:
    """The better of small and large trees, each stopped early."""
    if isinstance(x, pd.DataFrame):
        kinds = {
            name: x[name].astype("category").dtype for name in x.select_dtypes(exclude="number")
        }
        x, test = (
            rows.assign(
                **{
                    name: rows[name].where(rows[name].isin(kind.categories)).astype(kind)
                    for name, kind in kinds.items()
                }
            )
            for rows in (x, test)
        )
    options: dict[str, Any] = {
        "objective": "l2" if data.score == "RMSE" else "binary",
        "learning_rate": 0.05,
        "feature_fraction": 0.7,
        "seed": seed,
        "verbose": -1,
    }
    if data.score == "accuracy":
        options |= {"objective": "multiclass", "num_class": int(y.max()) + 1, "learning_rate": 0.1}
    split = train_test_split(x, y, test_size=0.1, random_state=seed)
    fit = partial(_boosted, x_fit=split[0], x_held=split[1], y_fit=split[2], y_held=split[3])
    scorers = [fit(options | {"num_leaves": leaves}) for leaves in (8, 48)]
    return min(scorers, key=lambda scorer: data.badness(split[3], scorer(split[1])))(test)
