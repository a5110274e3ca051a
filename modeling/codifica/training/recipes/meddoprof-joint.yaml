name: meddoprof-joint
description: The MEDDOPROF paper's multitask joint model over BETO, with the paper's settings.
task: meddoprof
entities: true
splits:
  train: [train]
  dev: [dev]
encoder:
  name: dccuchile/bert-base-spanish-wwm-cased  # the paper also tried ixa-ehu/ixambert-base-cased
heads:
  code_heads: tree
training:
  epochs: 1000  # the paper sets no limit but its patience
  patience: 100
  batch_size: 6
  learning_rate: 0.00002
