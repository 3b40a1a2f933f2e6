"""Drives a search through confined children: in one process for the command, or over queues for the service."""
