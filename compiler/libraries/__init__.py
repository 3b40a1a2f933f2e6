"""External libraries that parts of a graph can be handed to. `docs/offload.md` says how to add one."""
