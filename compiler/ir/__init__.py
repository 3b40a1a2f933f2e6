"""The immutable tree that every pass reads and returns, and its printed form. See `docs/internals/ir.md`."""
