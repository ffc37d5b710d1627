filters: [16, 32]
dropout: 0.25
