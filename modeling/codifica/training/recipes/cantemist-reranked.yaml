# The bundled model's published scores are this recipe's.
extends: cantemist
description: Three word-level tumour taggers under a reranker, as in the bundled model, but with dev2 held out.
encoder:
  members: 3
gate: 0.005
convolution: 48
reranker:
  folds: 4
