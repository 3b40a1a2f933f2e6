"""Prints a module as TVMScript that parses back to the same module, with the origin of every line."""
