extends: cantemist-multihead
name: cantemist-paper
description: The CANTEMIST paper's nine models and its ensembles S1 to S5, scored on the official test set.
kind: rotations
splits:
  dev: []
  test: [test]
rotations: [dev1, dev2, sample1]
systems:
  beto: {}
  scibert:
    encoder: {name: allenai/scibert_scivocab_cased}
  two-experts:
    second_encoder: {name: allenai/scibert_scivocab_cased}
    training: {batch_size: 4}
