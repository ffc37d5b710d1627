filters: [8]
dropout: 0.0
