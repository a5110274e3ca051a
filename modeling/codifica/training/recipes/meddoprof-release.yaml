extends: meddoprof-reranked
description: The bundled occupation model, trained on all the training cases.
licence: apache-2.0
splits:
  train: [train, dev]
  test: []
heads:
  calibration: [0.636, -0.089]  # fitted on dev by the run that held it out
