"""The files that codifica reads and writes. Nothing here imports torch."""
