"""An engine lowers a program, stage by stage, and generates its code. `engine.py` is all that the rest knows of one."""
