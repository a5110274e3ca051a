# This recipe trains the model that `-m meddoprof` names. Its description is also in that model's card.
extends: meddoprof-reranked
description: The bundled occupation model, trained on all the training cases.
licence: apache-2.0
splits:
  train: [train, dev]
  test: []
heads:
  calibration: [0.597, 0.376]  # fitted on half of dev by the run that held it out
