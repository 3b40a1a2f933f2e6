"""The rules of the default schedule. Each is matched on a nest's structure, and applied as a trace of primitives."""
