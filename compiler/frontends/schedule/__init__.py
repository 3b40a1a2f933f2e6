"""Reads a user's schedule: Python as TVM users write it, parsed and interpreted by us, and never executed."""
