# This recipe trains the model that `-m cantemist` names. Its description is also in that model's card.
extends: cantemist-reranked
description: The bundled tumour model, trained on all three splits.
licence: apache-2.0
splits:
  train: [train, dev1, dev2]
  test: []
heads:
  calibration: [1.084, -0.354]  # fitted on half of dev2 by the run that held it out
