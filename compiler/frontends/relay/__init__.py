"""Reads Relay text, as TVM printed it up to version 0.19, into graph functions."""
