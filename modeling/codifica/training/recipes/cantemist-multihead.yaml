name: cantemist-multihead
description: The CANTEMIST paper's baseline model, four heads over BETO, with the paper's settings.
task: cantemist
splits:
  train: [train, dev1, dev2]
  dev: [dev2]
encoder:
  name: dccuchile/bert-base-spanish-wwm-cased
heads:
  window: 300
  context: 100
  padded: true
  batch_size: 128
  dropout: 0.1
  code_heads: axes
  whole_labels: true
training:
  epochs: 200
  patience: 50
  batch_size: 6
  learning_rate: 0.00002
  warmup: 5000
