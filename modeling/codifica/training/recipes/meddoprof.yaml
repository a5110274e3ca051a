extends: word-level
name: meddoprof
description: The bundled occupation model, with dev held out.
task: meddoprof
wordlist: occupations
splits:
  train: [train]
  test: [dev]
sampling:
  empty_share: 0.15
  focus: 0
  synthetic: 0.4
training:
  epochs: 8
linker:
  dropout: 0.3
  training:
    learning_rate: 0.005
