extends: subword-level
name: cantemist
description: A subword-level tumour model that also learns from three teachers, with dev2 held out.
task: cantemist
splits:
  train: [train, dev1]
  test: [dev2]
encoder:
  frozen_size: 160
  corpus_size: 64
  trained_size: 32
  dropout: 0.3
training:
  learning_rate: 0.004
distillation:
  # Each keeps its own splits, so none of them sees dev2.
  teachers:
    - {extends: cantemist, linker: null}
    - {extends: cantemist-deep}
    - {extends: cantemist-distilbert}
  int8: true
  windows: 1.5
heads:
  span_floor: 0.65
