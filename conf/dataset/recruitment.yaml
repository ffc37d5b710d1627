# Six candidates' technical and communication scores, and who was recruited.
data:
  TKS: [20, 10, 30, 20, 80, 30]
  CSS: [90, 20, 40, 50, 50, 80]
  Recruited: [1, 0, 0, 0, 1, 1]
target: Recruited
