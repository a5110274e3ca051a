extends: compact
name: meddoprof
description: The bundled occupation model, with dev held out.
task: meddoprof
splits:
  train: [train]
  test: [dev]
sampling:
  empty_share: 0.25
training:
  learning_rate: 0.005
linker:
  dropout: 0.3
  training:
    learning_rate: 0.005
