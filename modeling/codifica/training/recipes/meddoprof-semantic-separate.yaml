extends: meddoprof-semantic
name: meddoprof-semantic-separate
description: The MEDDOPROF paper's semantic search, with SNOMED CT and ESCO searched apart by the mention's label.
linker:
  separate: true
