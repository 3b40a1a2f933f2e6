"""A compiled program as a C project that needs nothing of lowerlab. See `docs/reference/export.md`."""
