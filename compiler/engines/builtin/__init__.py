"""lowerlab's own compiler as an engine: the passes of `compiler/passes/`, and then the two code generators."""
