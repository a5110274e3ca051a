"""The `PreTrainedModel` classes, and loading and saving them."""
