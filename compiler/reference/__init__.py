"""What a program means, worked out with NumPy and none of the code generators."""
