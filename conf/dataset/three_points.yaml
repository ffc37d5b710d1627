# Three points in the plane, to cluster by hand.
columns: [x1, x2]
data: [[1, 1], [2, 1], [3, 3.5]]
