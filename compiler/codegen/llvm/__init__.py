"""LLVM IR and assembly for everything that runs on the host. Start at `generate.py`."""
