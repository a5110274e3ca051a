extends: meddoprof
name: meddoprof-gpu
description: A Spanish clinical RoBERTa as the occupation tagger, with the n-gram linker and word list, for a GPU.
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
  empty_share: 0.5
  synthetic: 0.3
training:
  epochs: 12
  batch_size: 16
  learning_rate: 0.00005
  head_learning_rate: 0.001
  warmup: 0.1
half_precision_file: false
