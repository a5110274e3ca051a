extends: cantemist
description: The bundled tumour model, with dev2 held out.
encoder:
  members: 3
gate: 0.005
convolution: 48
reranker:
  folds: 4
