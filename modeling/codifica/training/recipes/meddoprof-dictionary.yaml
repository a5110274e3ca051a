name: meddoprof-dictionary
description: The baseline, the longest match of a training mention.
kind: dictionary
task: meddoprof
splits:
  train: [train]
  test: [dev]
