format_version: 1
name: compact
description: Three word-level taggers under a reranker, with the labels, the code
  scheme and the wordings of the data.
kind: tagger
task: null
entities: false
overlaps: true
corpus_terms: true
base: null
licence: other
seed: 13
splits:
  train: null
  dev: []
  test: []
  sample_share: 0.2
  by_name: true
wordlist: null
encoder:
  name: compact
  frozen_layers: null
  level: word
  members: 3
  vectors: sentence-transformers/LaBSE
  vocabulary_size: 26000
  frozen_size: 192
  corpus_size: 64
  trained_size: 32
  hidden_size: 320
  dropout: 0.35
second_encoder: null
heads:
  sentences: true
  window: 128
  context: 16
  padded: false
  batch_size: 1024
  dropout: 0.0
  tags: bioes
  crf: true
  constrained: true
  code_heads: null
  valid_codes_only: false
  whole_labels: false
  ranking: any
  span_floor: null
  score_floor: null
  suggest: true
  calibration: null
sampling:
  empty_share: 0.5
  focus: 1.0
  shift: true
  synthetic: 0.15
training:
  epochs: 12.0
  steps: null
  batch_size: 32
  accumulation: 1
  learning_rate: 0.003
  head_learning_rate: null
  warmup: 0.03
  weight_decay: 0.01
  max_gradient_norm: 1.0
  patience: null
  checkpoint_steps: null
  mixed_precision: true
teaching: null
gate: null
convolution: 48
reranker:
  folds: 4
  trees: 300
  depth: 4
linker:
  kind: ngram
  buckets: 16384
  hidden_size: 96
  dropout: 0.5
  terminology_weight: 0.9
  rules: true
  by_label: true
  context_words: 3
  synthetic: 8000
  training:
    epochs: 5.0
    steps: null
    batch_size: 128
    accumulation: 1
    learning_rate: 0.01
    head_learning_rate: null
    warmup: 0.0
    weight_decay: 0.0
    max_gradient_norm: 0.0
    patience: null
    checkpoint_steps: null
    mixed_precision: false
half_precision_file: true
rotations: []
systems: {}
