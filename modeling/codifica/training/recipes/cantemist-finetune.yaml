extends: subword-level
name: cantemist-finetuned
description: The bundled cantemist model, trained on with your corrections, labels and codes.
base: cantemist
heads:
  window: 128
  context: 16
  batch_size: 1024
  span_floor: null
# Ten notes end early in the warm-up, so they cannot undo what it knew. What it still gets wrong in them, it remembers.
training:
  epochs: 3
  batch_size: 16
  learning_rate: 0.0005
  head_learning_rate: 0.002
  warmup: 1500
sampling:
  empty_share: 0.5
linker:
  training:
    epochs: 3
    batch_size: 64
    learning_rate: 0.003
    warmup: 200
