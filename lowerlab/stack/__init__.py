"""Starting, watching and stopping the service's processes: Redis, the workers and the web server."""
