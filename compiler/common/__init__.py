"""What everything else builds on: records, diagnostics, limits, text and arrays."""
