extends: meddoprof
description: The bundled occupation model, trained on all the training cases.
splits:
  train: [train, dev]
  test: []
