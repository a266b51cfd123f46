"""Conversion of a checkpoint to one verified ONNX file."""
