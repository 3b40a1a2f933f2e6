"""Where each line of code came from, where it runs, and why it changed."""
