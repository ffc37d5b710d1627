# Twenty points in two classes that a line separates.
data:
  x1: [1, 2, 3, 1, 4, 5, 3, 5, 1, 5, 6, 7, 8, 9, 10, 5, 6, 8, 2, 1]
  x2: [6, 8, 7.5, 8, 9, 9, 7, 9, 5, 3, 4, 4, 6, 5, 6, 0, 5, 2, 2, 1]
  class: [1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2]
target: class
positive: 2  # the side on which w.x + b is above 0
