extends: compact
name: cantemist
description: The bundled tumour model, with dev2 held out.
task: cantemist
splits:
  train: [train, dev1]
  test: [dev2]
