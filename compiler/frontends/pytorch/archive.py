"""The zip file around a model, and what to say about a file that is not one."""

from __future__ import annotations

import zipfile

from compiler.common import limits
from compiler.common.contents import Contents, as_stream
from compiler.common.diagnostic import DiagnosticError
from compiler.ir.origin import NOWHERE, fault
from compiler.stored.unzip import ZIP_FAULTS, view_entry

HOW_TO_EXPORT = (
    "Export the model, and submit `model.pt2`:\n"
    "    exported = torch.export.export(model.eval(), (example_input,))\n"
    '    torch.export.save(exported, "model.pt2")'
)


def bad_model(message: str, fix: str = HOW_TO_EXPORT) -> DiagnosticError:
    return fault(NOWHERE, "bad-model", message, fix)


def damaged(problem: str) -> DiagnosticError:
    return bad_model(f"The PyTorch archive is damaged: {problem}.", "Save or download the file again.")


def check_unpacked(subject: str, size: int) -> None:
    limits.require("model_mb", subject, size, "Export a smaller model, or a part of this one")


class Archive:
    """PyTorch puts everything in one folder, named after the file. Paths here are within that folder."""

    def __init__(self, data: Contents) -> None:
        try:
            self._zip = zipfile.ZipFile(as_stream(data))
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            message = (
                f"The file starts like a PyTorch archive, but its {len(data):,} bytes do not end in a readable "
                "table of contents. It is probably truncated."
            )
            raise bad_model(message, "Save or download the file again, and compare its size.") from None
        members = self._zip.infolist()
        check_unpacked("The archive unpacks to", sum(member.file_size for member in members))
        self.members = {member.filename.split("/", 1)[-1]: member for member in members if not member.is_dir()}
        self._data = data
        self._unpacked: dict[str, memoryview] = {}

    def __contains__(self, path: str) -> bool:
        return path in self.members

    def read(self, path: str) -> bytes:
        return bytes(self.view(path))

    def view(self, path: str) -> memoryview:
        """PyTorch does not compress its tensors, so they can be used where they lie."""
        if path not in self._unpacked:
            if path not in self.members:
                raise damaged(f"`{path}` is missing")
            member = self.members[path]
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without bound
                raise damaged(f"`{path}` is compressed in a way that PyTorch does not use")
            try:
                self._unpacked[path] = view_entry(self._zip, member, self._data)
            except ZIP_FAULTS as error:
                raise damaged(f"`{path}` cannot be unpacked ({error})") from None
        return self._unpacked[path]

    def read_text(self, path: str) -> bytes:
        """Code or JSON, which takes many times its length once it is parsed."""
        text = self.read(path)
        check_unpacked(f"Parsed, `{path:.60}` would take at least", len(text) * (32 if path.endswith(".py") else 4))
        return text

    @property
    def is_big_endian(self) -> bool:
        return "byteorder" in self and self.read("byteorder") == b"big"
