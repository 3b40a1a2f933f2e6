"""The tensor compiler: text in; a trace, generated code and a checked run out. Start reading at `compile.py`."""
