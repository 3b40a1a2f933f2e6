"""Recognises PyTorch's files, without loading the importer."""

from compiler.common.contents import Contents

ZIP, _PICKLES = b"PK\x03\x04", (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def is_pytorch(data: Contents) -> bool:
    """Whether it is a zip file or a pickle. The one other program that is either is ONNX with its data."""
    return data.startswith((ZIP, *_PICKLES))
