"""The 48 fits of 8 trees on a large table, on all cores, with one accuracy for each."""

import json
import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.tree import DecisionTreeClassifier

DEPTHS = range(8, 0, -1)  # the slowest first


def fit(depth: int, X: np.ndarray, y: np.ndarray, train: np.ndarray, held_out: np.ndarray) -> float:
    tree = DecisionTreeClassifier(max_depth=depth, random_state=0).fit(X[train], y[train])
    return tree.score(X[held_out], y[held_out])


def main(file: str) -> None:
    table = pd.read_parquet(file)
    y = table.pop("y").to_numpy()
    X = np.ascontiguousarray(table)
    rest, test = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=0)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(rest, y[rest])
    parts = [(rest, test), *((rest[train], rest[held_out]) for train, held_out in folds)]
    scores = Parallel(-1)(delayed(fit)(depth, X, y, *part) for depth in DEPTHS for part in parts)
    print(json.dumps(np.reshape(scores, (len(DEPTHS), -1))[:, 1:].mean(axis=1).tolist()))


if __name__ == "__main__":
    main(sys.argv[1])
