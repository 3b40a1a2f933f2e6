"""Diffs between stages, built when someone looks: by function, then by line, then by word."""
