"""A trained model in a form that runs without Python: SQL or ONNX."""
