extends: subword-level
name: meddoprof-joint-small
description: The MEDDOPROF paper's joint model over the compact encoder, to train on a CPU.
task: meddoprof
entities: true
splits:
  train: [train]
  test: [dev]
heads:
  window: 32
  tags: bio
  crf: false
  code_heads: tree
sampling:
  empty_share: 0.06
  focus: 1
training:
  epochs: 16
  learning_rate: 0.006
linker: null
