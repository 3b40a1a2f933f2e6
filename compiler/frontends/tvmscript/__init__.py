"""TVMScript, in the spellings of TVM 0.9 to 0.27. Python's `ast` parses it; nothing in it is ever executed."""
