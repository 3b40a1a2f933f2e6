"""The server's own concerns: access, rates, sizes, errors, logs, metrics, and the way to the jobs."""
