"""``aerial benchmark``: a comparison of the cost and accuracy of configs and ONNX files."""
