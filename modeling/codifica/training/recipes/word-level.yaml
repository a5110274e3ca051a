extends: subword-level
name: word-level
description: One word-level tagger and its linker, with the labels and the code scheme of the data.
encoder:
  level: word
  corpus_size: 64
  trained_size: 32
heads:
  sentences: true
  window: 128
  context: 16
  batch_size: 1024
  span_floor: null
sampling:
  empty_share: 0.2
  focus: 1
  synthetic: 0.15
training:
  epochs: 12
  max_gradient_norm: 1
linker:
  rules: true
  context_words: 3
  synthetic: 8000
