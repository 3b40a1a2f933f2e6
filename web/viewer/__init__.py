"""One read-only viewer of a finished job, in three modes: on a projector, in a frame, and as a file."""
