"""Tensors whose data is not in their protobuf message. Only what was submitted is read: no path is ever opened."""

from __future__ import annotations

import math
import posixpath
import stat
import zipfile
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper

from compiler.common import limits
from compiler.common.arrays import Array
from compiler.common.contents import Contents, as_stream
from compiler.common.counts import counted
from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.onnx.tensors import element_type, read_tensor
from compiler.frontends.onnx.wire import IN_THE_MODEL
from compiler.frontends.onnx.zipped import comparable, entries_by_path, is_model_name, is_zipped_onnx, path_inside
from compiler.ir.origin import NOWHERE, Origin, fault
from compiler.stored.unzip import ZIP_FAULTS, open_zip, view_entry

_MOST_NAMED = 3
_AGAIN = "Compare its size with the original's, and copy or export it again."
_BESIDE = "Copy the data into the model's folder, and name it by a path inside that folder."
_TOGETHER = (
    "Keep them in one folder, and give the model's path. On the page, drop them together, or their folder or a zip."
)


class ModelFiles:
    """A model's own file, and those beside it if it came in a zip."""

    def __init__(self, data: Contents) -> None:
        self._data, self._unpacked_bytes = data, 0
        self._folders: list[str] = []  # the model's in the zip, in each way that its name can be read
        self._entries: dict[str, zipfile.ZipInfo] = {}
        self._opened: dict[zipfile.ZipInfo, memoryview] = {}
        self.model = self._model_in_zip() if is_zipped_onnx(data) else memoryview(data)

    def require(self, locations: Sequence[str]) -> None:
        if missing := [each for each in locations if self._entry(each) is None]:
            files = "file" if len(missing) == 1 else "files"
            message = f"The model's weights are in the external {files} {_listed(missing)}, which did not come with it."
            raise _bad_model(message, _TOGETHER)

    def read(self, tensor: TensorProto, origin: Origin) -> Array:
        """Where NumPy lays the elements out as ONNX does, the array is a view of the file."""
        if (data := self._data_of(tensor)) is None:
            return read_tensor(tensor, origin)
        dtype, shape = element_type(tensor.data_type, origin, tensor.name), tuple(tensor.dims)
        stored = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        is_plain = stored.name == dtype.name and len(data) == math.prod(shape) * stored.itemsize
        if is_plain and min(shape, default=0) > 0:
            return np.frombuffer(data, stored).reshape(shape)
        whole = TensorProto(name=tensor.name, dims=shape, data_type=tensor.data_type, raw_data=bytes(data))
        return read_tensor(whole, origin)

    def move_into(self, tensor: TensorProto) -> None:
        if (data := self._data_of(tensor)) is not None:
            tensor.raw_data = bytes(data)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")

    def _data_of(self, tensor: TensorProto) -> memoryview | None:
        place = {entry.key: entry.value for entry in tensor.external_data}
        location = place.get("location", "")
        if location == IN_THE_MODEL:
            file = self.model
        elif tensor.data_location != TensorProto.EXTERNAL:
            return None
        elif entry := self._entry(location):
            file = self._open(entry)
        else:
            raise _bad_model(f"The data of `{tensor.name}` is external, but it names no file.", "Export it again.")
        offset = _byte_count(tensor, "offset", place.get("offset") or "0")
        length = _byte_count(tensor, "length", place.get("length") or "0") or _own_length(tensor, len(file) - offset)
        if offset + length > len(file):
            needs = f"`{tensor.name}` takes {counted(length, 'byte')} from byte {offset:,} on"
            raise _bad_model(f"The file `{location}` is truncated: it has {len(file):,} bytes, but {needs}.", _AGAIN)
        return file[offset : offset + length]

    def _entry(self, location: str) -> zipfile.ZipInfo | None:
        if (path := path_inside(location)) is None:
            raise _bad_model(f"The model asks for `{location:.200}`, which is outside its folder.", _BESIDE)
        found = (self._entries.get(comparable(posixpath.join(folder, path))) for folder in self._folders)
        entry = next(filter(None, found), None)
        if entry and stat.S_ISLNK(entry.external_attr >> 16):
            message = f"`{location}` is a symbolic link to a file that is outside the model's folder, or its zip."
            raise _bad_model(message, "Put the file itself in the link's place.")
        return entry

    def _model_in_zip(self) -> memoryview:
        try:
            self._archive = open_zip(as_stream(self._data))
        except ZIP_FAULTS:
            raise _bad_model(f"The zip is truncated or damaged. It has {len(self._data):,} bytes.", _AGAIN) from None
        self._entries = entries_by_path(self._archive)
        models = {entry: path for path, entry in self._entries.items() if is_model_name(path)}
        if len(models) > 1:
            message = f"The zip holds {len(models):,} models: {_listed(sorted(models.values()))}."
            raise _bad_model(message, "Zip one of them, with its data.")
        (entry,) = models
        self._folders = [posixpath.dirname(path) for path, each in self._entries.items() if each is entry]
        return self._open(entry)

    def _open(self, entry: zipfile.ZipInfo) -> memoryview:
        if entry not in self._opened:
            self._unpacked_bytes += entry.file_size
            limits.require("model_mb", "The zip unpacks to", self._unpacked_bytes, "Use a smaller model")
            try:
                self._opened[entry] = view_entry(self._archive, entry, self._data)
            except ZIP_FAULTS as error:
                message = f"`{entry.filename}` cannot be unpacked from the zip ({error!s:.200})."
                raise _bad_model(message, "Zip the files again, without a password.") from None
        return self._opened[entry]


def _own_length(tensor: TensorProto, rest: int) -> int:
    """With no length, a tensor takes what its shape needs. Narrow types are packed, and take the rest of the file."""
    name = TensorProto.DataType.Name(tensor.data_type) if tensor.data_type in helper.get_all_tensor_dtypes() else ""
    if not name or name.endswith(("INT2", "INT4")) or name.startswith(("FLOAT4", "FLOAT6")):
        return max(rest, 0)
    return max(int(math.prod(tensor.dims)), 0) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def _byte_count(tensor: TensorProto, key: str, text: str) -> int:
    if not (text.isdecimal() and len(text) < 20):
        message = f"The {key} of `{tensor.name}` in its file is `{text:.40}`, which is not a number of bytes."
        raise _bad_model(message, "Export the model again.")
    return int(text)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(f"`{name:.200}`" for name in names[:_MOST_NAMED]) + more


def _bad_model(message: str, fix: str) -> DiagnosticError:
    return fault(NOWHERE, "bad-model", message, fix)
