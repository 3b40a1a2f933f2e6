"""One read-only viewer of a finished job, in three dresses: on a projector, in a frame, and as a file."""
