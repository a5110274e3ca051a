"""Recipes, and training every kind of model through the `Trainer`."""
