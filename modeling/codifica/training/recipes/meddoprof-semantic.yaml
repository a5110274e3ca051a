name: meddoprof-semantic
description: The MEDDOPROF paper's semantic search over every synonym, in one united index.
kind: linker
task: meddoprof
splits:
  train: [train]
  test: [dev]
linker:
  kind: semantic
  encoder: sentence-transformers/LaBSE
