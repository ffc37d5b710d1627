# Three points in two classes, for a margin that can be computed by hand.
columns: [x1, x2, class]
data: [[1, 1, 1], [2, 1, 1], [3, 3.5, -1]]
target: class
