"""Loads a file with SciPy or scikit-learn, and prints what load_benchmark does."""

import json
import sys
import time

import numpy as np
import scipy.sparse


def main(path: str) -> None:
    if path.endswith(".npz"):
        start = time.perf_counter()
        x = scipy.sparse.load_npz(path)
    else:
        from sklearn.datasets import load_svmlight_file

        start = time.perf_counter()
        x, _ = load_svmlight_file(path, dtype=np.float32)
    print(json.dumps({"seconds": time.perf_counter() - start, "size": [*x.shape, x.nnz]}))


if __name__ == "__main__":
    main(sys.argv[1])
