"""Tables with a rare class, which a classifier seldom predicts at the default threshold."""

import numpy as np
import pandas as pd


def make_fraud_table(row_count, seed=0, noise=1.5, threshold=3.4):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    return table.assign(y=np.where(rng.normal(table.a, noise) > threshold, "fraud", "ok"))


FRAUD_TABLE = make_fraud_table(2000)
NEW_FRAUD_ROWS = make_fraud_table(20_000, seed=1)
