name: cantemist-paper-small
description: The CANTEMIST paper's procedure with compact encoders, cut down to run on a CPU, with dev2 held out.
kind: rotations
task: cantemist
splits:
  train: [train, dev1]
  test: [dev2]
rotations: [dev1, sample1, sample2]
encoder:
  vectors: sentence-transformers/LaBSE
  hidden_size: 192
  dropout: 0.2
heads:
  window: 32
  context: 6
  batch_size: 256
  dropout: 0
  constrained: true
  whole_labels: true
sampling:
  empty_share: 0.12
  focus: 1
  shift: true
training:
  epochs: 5
  batch_size: 32
  learning_rate: 0.008
  warmup: 0.03
  max_gradient_norm: 0.3
half_precision_file: true
systems:
  labse: {}
  xlmr:
    encoder: {vectors: FacebookAI/xlm-roberta-base}
  two-experts:
    second_encoder: {vocabulary_size: 1, trained_size: 192, hidden_size: 192, dropout: 0.1}
