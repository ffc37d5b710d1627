# Test on the last rows, in the source's order or by dataset.time.
method: ordered
test_size: 0.2
