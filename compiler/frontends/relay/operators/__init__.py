"""Relay's operators in terms of ours. A signature here has the defaults that printed text leaves out."""
