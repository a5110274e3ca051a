# One of the teachers of `cantemist-distilled`.
extends: subword-level
name: cantemist-deep
description: A tumour tagger of two subword-level compact encoders in a chain, with no linker and with dev2 held out.
task: cantemist
splits:
  train: [train, dev1]
  test: [dev2]
encoder:
  frozen_size: 192
  corpus_size: 96
  trained_size: 48
  dropout: 0.3
second_encoder:
  vocabulary_size: 1
  trained_size: 320
  dropout: 0.2
heads:
  span_floor: 0.5
training:
  epochs: 9
linker: null
