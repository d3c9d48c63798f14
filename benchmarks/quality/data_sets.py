"""The real data sets, as files for the command and as arrays for the peers, and their scores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray
from sklearn import metrics

Rows = Any  # a sparse matrix or a DataFrame
Array = NDArray[Any]


@dataclass(frozen=True)
class DataSet:
    name: str
    score: str
    target: str = ""  # the column of a table
    delimiter: str = ","

    def files(self, folder: Path, side: str) -> list[Path]:
        """The features and, for a matrix, the labels."""
        if self.target:
            return [next(folder.glob(f"tables/{self.name}_{side}.*"))]
        return [next(folder.glob(f"data/{self.name}/{what}_{side}.*")) for what in "xy"]

    def flags(self, folder: Path) -> list[object]:
        data, *labels = self.files(folder, "train")
        task = ["--task", "regression"] if self.score == "RMSE" and labels else []
        return [
            "--data",
            data,
            *(["--labels", *labels] if labels else ["--target", self.target]),
            *task,
        ]

    def load(self, folder: Path, side: str) -> tuple[Rows, Array]:
        data, *labels = self.files(folder, side)
        if labels:
            y = (
                np.load(labels[0])
                if labels[0].suffix == ".npy"
                else scipy.sparse.load_npz(labels[0]).toarray()
            )
            return scipy.sparse.load_npz(data), y
        by_number = self.target.isdecimal()
        frame = pd.read_csv(data, sep=self.delimiter, header=None if by_number else 0)
        if by_number:
            frame.columns = [str(i + 1) for i in range(frame.shape[1])]
        y = frame.pop(self.target).to_numpy()
        return frame, y if self.score == "RMSE" else np.unique(y, return_inverse=True)[1]

    def measure(self, y: Array, scores: Array) -> float:
        if self.score == "accuracy":
            return float(np.mean(scores.argmax(axis=1) == y))
        if self.score == "precision@1":
            return float(y[np.arange(len(y)), scores.argmax(axis=1)].mean())
        function = metrics.roc_auc_score if self.score == "AUC" else metrics.root_mean_squared_error
        return float(function(y, scores.ravel()))

    def badness(self, y: Array, scores: Array) -> float:
        return self.measure(y, scores) * (1 if self.score == "RMSE" else -1)


DATA_SETS = (
    DataSet("news20", "accuracy"),
    DataSet("adult", "AUC"),
    DataSet("bibtex", "precision@1"),
    DataSet("movielens_ratings", "RMSE"),
    DataSet("census", "AUC", "15"),
    DataSet("houses", "RMSE", "median_house_value"),
    DataSet("criteo", "AUC", "1", "\t"),
)
