# This recipe does not train the bundled model `cantemist`: `cantemist-release` does.
extends: word-level
name: cantemist
description: One word-level tumour tagger and its linker, with dev2 held out. It is smaller than the bundled model.
task: cantemist
wordlist: tumours
splits:
  train: [train, dev1]
  test: [dev2]
