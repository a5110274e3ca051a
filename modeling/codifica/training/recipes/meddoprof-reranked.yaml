extends: meddoprof
description: The bundled occupation model, with dev held out.
encoder:
  members: 3
reranker:
  folds: 4
