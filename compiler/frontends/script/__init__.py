"""What the Python around a pasted program does to it. Nothing is executed."""
