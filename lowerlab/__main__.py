"""`python -m lowerlab` is the `lowerlab` command."""

from lowerlab.cli import main

main()
