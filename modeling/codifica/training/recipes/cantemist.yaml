extends: compact
name: cantemist
description: The compact tumour model without a teacher, with dev2 held out.
task: cantemist
splits:
  train: [train, dev1]
  test: [dev2]
