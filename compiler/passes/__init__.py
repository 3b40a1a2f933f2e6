"""One pass in each file, named as on screen. `pipeline.py` has their order."""
