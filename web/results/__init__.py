"""The views of a job's result: passes, sources, outputs and timings."""
