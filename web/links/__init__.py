"""Shared jobs: their routes, and the text that takes one elsewhere."""
