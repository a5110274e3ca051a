name: cantemist-dictionary
description: The baseline, the longest match of a training mention.
kind: dictionary
task: cantemist
splits:
  train: [train, dev1]
  test: [dev2]
