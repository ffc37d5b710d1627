# Fit and score on all rows; recommends nothing.
method: none
