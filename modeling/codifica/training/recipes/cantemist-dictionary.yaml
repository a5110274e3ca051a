name: cantemist-dictionary
description: The tumour baseline, which finds the longest match of a training mention, with dev2 held out.
kind: dictionary
task: cantemist
splits:
  train: [train, dev1]
  test: [dev2]
