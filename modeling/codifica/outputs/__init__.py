"""Results, as people and other programs take them. Nothing here imports torch."""
