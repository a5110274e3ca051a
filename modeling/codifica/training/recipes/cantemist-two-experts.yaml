extends: cantemist-multihead
name: cantemist-two-experts
description: The CANTEMIST paper's two-experts model, BETO into SciBERT.
second_encoder:
  name: allenai/scibert_scivocab_cased
training:
  batch_size: 4
