"""Running a trained model: folded, in tiles, or as an ONNX graph."""
