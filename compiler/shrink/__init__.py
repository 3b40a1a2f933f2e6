"""Makes a faulty program smaller, for as long as its fault remains."""
