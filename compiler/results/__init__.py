"""What a job gives back, as plain data that passes between processes."""
