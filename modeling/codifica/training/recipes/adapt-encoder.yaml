name: adapted-encoder
description: A pretrained encoder, trained further on unlabelled notes by masked language modelling.
kind: encoder
encoder:
  name: PlanTL-GOB-ES/bsc-bio-ehr-es
training:
  epochs: 3
  batch_size: 8
  accumulation: 4
  learning_rate: 0.00005
  warmup: 0.06
  checkpoint_steps: 500
