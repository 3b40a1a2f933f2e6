"""What each ONNX operator means, in terms of ours. One file for each family."""
