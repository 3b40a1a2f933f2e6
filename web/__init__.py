"""The playground's page and JSON API. It queues jobs and renders their reports; it never compiles anything."""
