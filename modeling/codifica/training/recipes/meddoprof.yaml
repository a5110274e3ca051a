# This recipe does not train the bundled model `meddoprof`: `meddoprof-release` does.
extends: word-level
name: meddoprof
description: One word-level occupation tagger and its linker, with dev held out. It is smaller than the bundled model.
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
  terminology_weight: 0.25
  synthetic: 2000
  training:
    learning_rate: 0.005
