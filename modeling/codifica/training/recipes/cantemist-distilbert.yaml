name: cantemist-distilbert
description: The CANTEMIST paper's four heads over distilled multilingual BERT, cut down to train on a CPU.
task: cantemist
splits:
  train: [train, dev1]
  test: [dev2]
encoder:
  name: distilbert/distilbert-base-multilingual-cased
  frozen_layers: 1
heads:
  window: 32
  context: 10
  constrained: true
sampling:
  empty_share: 0.15
  focus: 1
  shift: true
training:
  epochs: 3
  batch_size: 16
  learning_rate: 0.0001
  head_learning_rate: 0.002
  warmup: 0.05
  checkpoint_steps: 400
