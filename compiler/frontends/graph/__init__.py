"""What the importers of ONNX, PyTorch and Relay share: a builder of graphs, and the layers that are several calls."""
