"""OpenCL C for kernels and LLVM IR for the host, each with a line map."""
