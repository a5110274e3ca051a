extends: cantemist-distilled
description: The bundled tumour model, trained on all three splits.
splits:
  train: [train, dev1, dev2]
  test: []
