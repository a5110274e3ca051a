"""Loading, saving, pushing and accelerating models, as transformers and the Hugging Face Hub expect."""
