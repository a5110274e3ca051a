extends: cantemist
name: cantemist-gpu
description: A Spanish clinical RoBERTa as the tumour tagger, with the n-gram linker and word list, for a GPU.
encoder:
  name: PlanTL-GOB-ES/bsc-bio-ehr-es
  level: subword
heads:
  sentences: false
  window: 192
  context: 64
  batch_size: 64
  dropout: 0.1
  crf: false
sampling:
  empty_share: 1
  synthetic: 0.3
training:
  epochs: 12
  batch_size: 16
  learning_rate: 0.00005
  head_learning_rate: 0.001
  warmup: 0.1
half_precision_file: false
