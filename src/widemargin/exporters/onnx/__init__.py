"""Export to ONNX, in float64 and with standard operators alone."""
