"""A metric takes the true and the predicted values, and `rows` if it reads other columns."""

import numpy as np
import pandas as pd

OFFER_COST = 40
RETENTION_MONTHS = 3


def profit(y_true: np.ndarray, y_pred: np.ndarray, rows: pd.DataFrame) -> float:
    """Return the mean profit of an offer to each churner in `y_pred`, which retains a true one."""
    retained_fees = RETENTION_MONTHS * rows["monthly_fee"].to_numpy() * (y_true == "Yes")
    return float(np.mean((y_pred == "Yes") * (retained_fees - OFFER_COST)))
