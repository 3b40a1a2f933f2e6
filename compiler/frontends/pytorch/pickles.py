"""Reads a pickle of tensors. Each name in it is answered with a harmless stand-in of ours, or is refused."""

from __future__ import annotations

import io
import pickle
import pickletools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

from compiler.common.diagnostic import DiagnosticError
from compiler.common.number_types import FLOAT8_TYPES
from compiler.frontends.pytorch.archive import HOW_TO_EXPORT, Archive, bad_model, damaged
from compiler.frontends.pytorch.pickle_size import check_pickle
from compiler.frontends.pytorch.storage import StoredTensor

_STORAGES = {
    "torch.FloatStorage": "float32",
    "torch.DoubleStorage": "float64",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": "bfloat16",
    "torch.LongStorage": "int64",
    "torch.IntStorage": "int32",
    "torch.ShortStorage": "int16",
    "torch.CharStorage": "int8",
    "torch.ByteStorage": "uint8",
    "torch.BoolStorage": "bool",
    "torch.ComplexFloatStorage": "complex64",
    "torch.ComplexDoubleStorage": "complex128",
    **{f"torch.{name.capitalize()}Storage": name for name in FLOAT8_TYPES},
}


class ScriptObject:
    """A module of a trace: its attributes, and the name of the class whose text has its methods."""

    class_name: ClassVar[str]
    attributes: dict[str, Any]

    def __setstate__(self, state: Any) -> None:
        if not isinstance(state, dict):
            raise bad_model(f"`{self.class_name}` restores itself with code of its own, as quantized layers do.")
        self.attributes = state


def _tensor(storage: Any, offset: int, shape: Any, strides: Any, _grad: Any, _hooks: Any, flags: Any = ()) -> Any:
    if flags:
        raise bad_model("A tensor is stored as a lazily negated or conjugated view.")
    archive, path, type_name = storage
    return StoredTensor(archive, path, type_name, tuple(shape), tuple(strides), offset)


def _first(value: Any, *_: Any) -> Any:
    return value


_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _first,
    "collections.OrderedDict": dict,
    "torch.device": _first,
    "torch.jit._pickle.restore_type_tag": _first,
    **{f"torch.jit._pickle.build_{kind}list": _first for kind in ("int", "double", "bool", "tensor")},
}


def _forbidden(name: str) -> DiagnosticError:
    return bad_model(
        f"The file's pickle names `{name}`, which is not one of the tensor constructors that lowerlab allows. "
        "A pickle can run any code, so it was not loaded."
    )


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: Archive, name: str) -> None:
        super().__init__(io.BytesIO(archive.read(f"{name}.pkl")))
        self.archive, self.folder = archive, name

    def find_class(self, module: str, name: str) -> Any:
        """What it returns is made afresh, since a pickle can set attributes on it."""
        full = f"{module}.{name}"
        if module.split(".")[0] == "__torch__":
            return type("ScriptObject", (ScriptObject,), {"class_name": full})
        if full in _CONSTRUCTORS:
            return lambda *args: _CONSTRUCTORS[full](*args)
        if full in _STORAGES:
            return _STORAGES[full]
        raise _forbidden(full)

    def persistent_load(self, identity: Any) -> Any:
        _storage, type_name, key, _device, _length = identity
        return self.archive, f"{self.folder}/{key}", type_name


def load_pickle(archive: Archive, name: str) -> Any:
    """Reads `name.pkl`, whose tensors are in the folder `name`."""
    try:
        check_pickle(archive.read(f"{name}.pkl"))
        return _Unpickler(archive, name).load()
    except (pickle.UnpicklingError, EOFError, MemoryError, ValueError, LookupError) as error:
        raise damaged(f"`{name}.pkl` is not a readable pickle ({error})") from None


def not_a_graph(data: bytes) -> DiagnosticError:
    """Says what the output of `torch.save` holds, judged by its opcodes alone."""
    stream, names = io.BytesIO(data), list[str]()
    words: list[str] = []
    with suppress(ValueError):
        for _ in range(4):  # the legacy format has three small pickles before the real one
            for opcode, argument, _ in pickletools.genops(stream):
                if opcode.name == "GLOBAL":
                    names.append(str(argument).replace(" ", "."))
                elif opcode.name == "STACK_GLOBAL":
                    names.append(".".join(words[-2:]))
                elif isinstance(argument, str):
                    words.append(argument)
    if "_modules" in words and "_parameters" in words:
        message = (
            "The file is a pickled module. It names Python classes but does not hold their code, so it has no graph."
        )
        return bad_model(message)
    if any("_rebuild_tensor" in name for name in names):
        message = "The file is a `state_dict` or a checkpoint: it holds weights, but not the graph that uses them."
        return bad_model(message, f"Build the model and call `model.load_state_dict(...)`. {HOW_TO_EXPORT}")
    strangers = [name for name in names if name not in _CONSTRUCTORS and name not in _STORAGES]
    return _forbidden(strangers[0]) if strangers else bad_model("The file is a pickle that holds no model.")
