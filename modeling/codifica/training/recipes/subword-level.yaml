name: subword-level
description: The subword-level compact tagger and the n-gram linker, with the labels and the code scheme of the data.
encoder:
  name: compact
  vectors: sentence-transformers/LaBSE
heads:
  window: 64
  context: 8
  batch_size: 256
  dropout: 0  # the compact encoder has its own
  tags: bioes
  crf: true
  constrained: true
  code_heads: null
  ranking: any
  span_floor: 0.45
  suggest: true
sampling:
  empty_share: 0.3
  shift: true
training:
  epochs: 8
  batch_size: 32
  learning_rate: 0.003
  warmup: 0.03
  max_gradient_norm: 0.1
linker:
  kind: ngram
  dropout: 0.5
  training:
    epochs: 12
    batch_size: 128
    learning_rate: 0.02
    weight_decay: 0
    max_gradient_norm: 0
    mixed_precision: false
half_precision_file: true
