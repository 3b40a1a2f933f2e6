"""What runs generated code: the JIT, the devices, and the functions that host code calls."""
