"""The subcommands. Each imports what it needs when it is called, which keeps `lowerlab run` quick to start."""
