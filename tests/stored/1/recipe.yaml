format_version: 1
name: cantemist
description: The compact tumour model without a teacher, with dev2 held out.
kind: tagger
task: cantemist
entities: false
base: null
licence: other
seed: 13
splits:
  train:
  - train
  - dev1
  dev: []
  test:
  - dev2
  sample_share: 0.2
encoder:
  name: compact
  frozen_layers: null
  vectors: null
  vocabulary_size: 26000
  frozen_size: 192
  corpus_size: 0
  trained_size: 24
  hidden_size: 48
  dropout: 0.05
second_encoder: null
heads:
  window: 16
  context: 6
  batch_size: 128
  dropout: 0.0
  tags: bioes
  crf: true
  constrained: true
  code_heads: null
  valid_codes_only: false
  ranking: any
  span_floor: 0.45
  suggest: true
  calibration: null
sampling:
  empty_share: 1.0
  focus: 0
  shift: true
training:
  epochs: 40.0
  steps: null
  batch_size: 16
  accumulation: 1
  learning_rate: 0.02
  head_learning_rate: null
  warmup: 0.03
  weight_decay: 0.01
  max_gradient_norm: 1.0
  patience: null
  checkpoint_steps: 1000
  mixed_precision: false
teaching: null
linker:
  kind: ngram
  buckets: 512
  hidden_size: 16
  dropout: 0.5
  terminology_weight: 0.9
  training:
    epochs: 60.0
    steps: null
    batch_size: 128
    accumulation: 1
    learning_rate: 0.05
    head_learning_rate: null
    warmup: 0
    weight_decay: 0.0
    max_gradient_norm: 0.0
    patience: null
    checkpoint_steps: 1000
    mixed_precision: false
half_precision_file: true
rotations: []
systems: {}
