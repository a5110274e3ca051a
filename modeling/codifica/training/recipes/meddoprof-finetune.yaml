extends: cantemist-finetune
name: meddoprof-finetuned
description: The bundled meddoprof model, trained on with your corrections, labels and codes.
base: meddoprof
