# Synthetic flats and their rents.
path: data/flats.csv
target: rent
