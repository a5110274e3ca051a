extends: compact
name: cantemist
description: The compact tumour model without a teacher, with dev2 held out.
task: cantemist
splits:
  train: [train, dev1]
  test: [dev2]
encoder:
  frozen_size: 160
  corpus_size: 64
  trained_size: 32
heads:
  span_floor: 0.5
