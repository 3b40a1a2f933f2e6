"""Drives a search through confined children: in one process for the command, or as Celery tasks for the service."""
