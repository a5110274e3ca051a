# The bundled model's published scores are this recipe's.
extends: meddoprof
description: Three word-level occupation taggers under a reranker, as in the bundled model, but with dev held out.
encoder:
  members: 3
reranker:
  folds: 4
