"""The immutable tree that every pass reads and returns, and its printed form. `docs/ir.md` gives its meaning."""
