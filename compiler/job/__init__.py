"""The plain data that a job passes between processes. Nothing here compiles or runs anything."""
