"""The notes to annotate, however they were saved. Nothing here imports torch."""
