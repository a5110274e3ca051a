"""Inference without torch: compact checkpoints on NumPy, and int8 encoders on ONNX Runtime."""
