extends: compact
name: cantemist-finetuned
description: The bundled cantemist model, trained on with your corrections, labels and codes.
base: cantemist
training:
  epochs: 10
  batch_size: 8
  learning_rate: 0.001
  head_learning_rate: 0.02  # a new label starts from nothing
sampling:
  empty_share: 0.5
linker:
  training:
    epochs: 40
    batch_size: 32
    learning_rate: 0.003
