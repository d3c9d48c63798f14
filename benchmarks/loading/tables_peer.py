"""Encodes the table of tables.py with pandas and scikit-learn, and prints what load_benchmark does.

Ids that occur ten times get a feature each. A count gets its quantile rank and one of 48 bins,
which is less work than sparsetrain's rank, two knots and value.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, QuantileTransformer

COUNTS, IDS = list(range(1, 14)), list(range(14, 40))


def main(path: str, way: str) -> None:
    start = time.perf_counter()
    if way == "tuned":
        # Arrow's parser uses all cores, and the encoder sorts integers far faster than strings.
        frame = pd.read_csv(path, sep="\t", header=None, engine="pyarrow")
        ids = np.stack([pd.factorize(frame.pop(i))[0].astype(np.int32) for i in IDS]).T
    else:
        frame = pd.read_csv(path, sep="\t", header=None, dtype=dict.fromkeys(IDS, str))
        ids = frame[IDS].fillna("")
    counts = frame[COUNTS].fillna(-1).to_numpy(np.float32)
    bins = KBinsDiscretizer(48, dtype=np.float32, random_state=0)
    warnings.simplefilter("ignore")  # Bins that are too narrow are merged.
    blocks = [
        OneHotEncoder(min_frequency=10, dtype=np.float32).fit_transform(ids),
        bins.fit_transform(counts),
        scipy.sparse.csr_array(QuantileTransformer(n_quantiles=48).fit_transform(counts)),
    ]
    x = scipy.sparse.hstack(blocks, "csr")
    print(json.dumps({"seconds": time.perf_counter() - start, "size": [*x.shape, x.nnz]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
