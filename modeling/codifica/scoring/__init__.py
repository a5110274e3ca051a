"""F1, MAP and error analysis. Nothing here imports torch."""
