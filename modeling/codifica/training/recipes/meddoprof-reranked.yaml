# The bundled model's published scores are this recipe's, with CANTEMIST's and CodiEsp's texts as `--unlabelled`.
extends: meddoprof
description: Four word-level occupation taggers under a reranker, as in the bundled model, but with dev held out.
examples:
  name: occupations
encoder:
  members: 4
heads:
  span_floor: 0.4  # half the F1, which is the best floor for calibrated probabilities
training:
  epochs: 6
refinement:
  epochs: 3
reranker:
  folds: 4
  context: true
linker:
  dropout: 0.5
  stems: true
  bare_terms: true
  synthetic: 6000
  misspellings: 9000
  training:
    epochs: 8
    batch_size: 256
    learning_rate: 0.01
