extends: meddoprof-seq2seq-paper
description: The MEDDOPROF paper's translation from terms to codes, at a learning rate that suits a model from scratch.
linker:
  word_dropout: 0.08
  training:
    steps: 3000
    checkpoint_steps: 500
    batch_size: 128
    learning_rate: 0.003
    warmup: 0.05
