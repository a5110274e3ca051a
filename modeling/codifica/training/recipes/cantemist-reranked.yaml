# The bundled model's published scores are this recipe's.
extends: cantemist
description: Three word-level tumour taggers under a reranker, as in the bundled model, but with dev2 held out.
encoder:
  members: 3
gate: 0.005
convolution: 48
reranker:
  folds: 4
  context: true
examples:
  name: tumours
  lines: true
heads:
  abbreviations: true
  span_floor: 0.43  # half the F1, which is the best floor for calibrated probabilities
linker:
  stems: true
  layer_size: 256
  terminology_weight: 0.5
  swaps: 6000
  misspellings: 2000
  synthetic: 10000
  training:
    batch_size: 256
