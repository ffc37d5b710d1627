# The profit per customer of making an offer to each predicted churner.
function: myproject.metrics.profit
greater_is_better: true
