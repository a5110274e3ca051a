"""Building and training a tagger, with its first passes and its reranker. `training.train_tagger` has the steps."""
