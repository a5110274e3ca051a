extends: word-level
name: cantemist
description: The bundled tumour model, with dev2 held out.
task: cantemist
wordlist: tumours
splits:
  train: [train, dev1]
  test: [dev2]
heads:
  span_floor: 0.5
