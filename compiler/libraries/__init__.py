"""External libraries that parts of a graph can be handed to. See `docs/internals/add-a-library.md`."""
