# Synthetic customers, and whether each one churned.
path: data/customers.csv
target: churned
positive: "Yes"
