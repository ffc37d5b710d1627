lr: 0.01
seed: 0
rows: 200
width: 16
steps: 5
