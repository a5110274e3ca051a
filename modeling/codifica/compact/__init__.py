"""The bundled kind of model on NumPy: its network, reranker and linker, and loading it without torch."""
