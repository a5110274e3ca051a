name: meddoprof-seq2seq
description: The MEDDOPROF paper's translation from terms to codes, with its schedule. The layer sizes are ours.
kind: linker
task: meddoprof
splits:
  train: [train]
  test: [dev]
linker:
  kind: seq2seq
  word_dropout: 0
  training:
    steps: 10000
    checkpoint_steps: 1000
    learning_rate: 0.00002
