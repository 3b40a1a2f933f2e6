"""Where links are kept: a folder, or object storage."""
