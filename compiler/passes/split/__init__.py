"""From one function to a host program and the kernels that it launches."""
