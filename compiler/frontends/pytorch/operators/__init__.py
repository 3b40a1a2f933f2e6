"""ATen, the operators of PyTorch, written with ours."""
