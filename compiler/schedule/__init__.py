"""Schedules: checked primitives that reshape loops without changing what they compute."""
