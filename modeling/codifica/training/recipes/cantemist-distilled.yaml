extends: cantemist
description: The bundled tumour model, with dev2 held out.
encoder:
  dropout: 0.3
training:
  learning_rate: 0.004
distillation:
  # Each keeps its own splits, so none of them sees dev2.
  teachers:
    - {extends: cantemist, linker: null}
    - {extends: cantemist-deep}
    - {extends: cantemist-distilbert}
  int8: true
  windows: 1.5
heads:
  span_floor: 0.65
