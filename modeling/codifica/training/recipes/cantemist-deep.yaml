extends: cantemist
name: cantemist-deep
description: Two compact encoders in a chain. It is slower than the bundled model, and is one of its teachers.
encoder:
  frozen_size: 192
  corpus_size: 96
  trained_size: 48
  dropout: 0.3
second_encoder:
  vocabulary_size: 1
  trained_size: 320
  dropout: 0.2
training:
  epochs: 9
linker: null
