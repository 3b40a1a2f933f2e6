"""The JSON API for jobs. That for links is in `web/links/`."""
