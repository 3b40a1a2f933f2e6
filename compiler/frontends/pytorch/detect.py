"""Recognises PyTorch's files, without loading the importer."""

ZIP, _PICKLES = b"PK\x03\x04", (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def is_pytorch(data: bytes) -> bool:
    """Whether it is a zip file or a pickle. No other format of program is either."""
    return data.startswith((ZIP, *_PICKLES))
