extends: meddoprof
name: meddoprof-labse
description: LaBSE fine-tuned as an occupation tagger, with dev held out.
encoder:
  name: sentence-transformers/LaBSE
  level: subword
  frozen_layers: 4
heads:
  window: 64
  context: 8
  batch_size: 32
  dropout: 0.1
  crf: false
sampling:
  empty_share: 0.028
  focus: 1
  synthetic: 0.05
training:
  epochs: 3
  batch_size: 16
  learning_rate: 0.00008
  head_learning_rate: 0.001
  warmup: 0.06
  checkpoint_steps: 300
linker: null
half_precision_file: false
