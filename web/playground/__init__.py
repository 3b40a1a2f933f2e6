"""The page itself, and submitting a job from it."""
