"""Reads ONNX models. Nothing here is imported until a submission turns out to be one."""
