"""Reads the archives of `torch.export` and `torch.jit.trace`, without PyTorch and without running them."""
