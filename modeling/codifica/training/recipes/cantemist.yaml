extends: word-level
name: cantemist
description: One word-level tumour tagger and its linker, with dev2 held out.
task: cantemist
wordlist: tumours
splits:
  train: [train, dev1]
  test: [dev2]
