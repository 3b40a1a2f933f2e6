"""Runs jobs and enforces their limits: queues, workers, stored results and the confined child."""
