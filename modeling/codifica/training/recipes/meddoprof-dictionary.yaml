name: meddoprof-dictionary
description: The occupation baseline, which finds the longest match of a training mention, with dev held out.
kind: dictionary
task: meddoprof
splits:
  train: [train]
  test: [dev]
