"""The passes that decide where each part of a graph runs."""
