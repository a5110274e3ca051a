extends: word-level
name: compact
description: Three word-level taggers under a reranker, with the labels, the code scheme and the wordings of the data.
overlaps: true
corpus_terms: true
encoder:
  members: 3
heads:
  score_floor: null
sampling:
  empty_share: 0.5
reranker:
  folds: 4
linker:
  by_label: true
  training:
    epochs: 5  # more make it sure of wrong codes for new wordings
    learning_rate: 0.01
