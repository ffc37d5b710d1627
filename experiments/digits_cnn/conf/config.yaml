defaults:
  - model: small
  - _self_

optim:
  lr: 0.003
batch_size: 64
epochs: 10
seed: 0
