"""Shared jobs: their store, their routes, and the text that takes one elsewhere."""
