"""Links and repro files: results that every later release must be able to open."""
