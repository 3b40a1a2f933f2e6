"""The two headers that describe one program, and the data files that they name."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from compiler.codegen.llvm.writer import c_identifier
from compiler.common.arrays import Array
from compiler.common.number_types import is_float
from compiler.common.side import Side
from compiler.ir.expr import Buffer
from compiler.ir.module import Module
from compiler.ir.printer.expressions import show
from compiler.ir.signature import parameters
from compiler.reference.compare import tolerance, typical_magnitude
from compiler.results.bundle import Argument, Bundle
from compiler.targets.host_abi import SCALAR_RANK
from compiler.targets.llvm_machine import target_machine

_MODEL = """\
/* The exported program. Its entry checks every argument, and names the first one that is wrong. */
#ifndef MODEL_H
#define MODEL_H

#include "lowerlab.h"

#define MODEL_ENTRY {entry}
#define MODEL_USES_DEVICE {uses_device:d}
#define MODEL_USES_LIBRARIES {uses_libraries:d}
#define MODEL_LAUNCH_SITES {sites}

#ifdef __cplusplus
extern "C"
#endif
lowerlab_entry {entry};

/* The arguments, in order. The caller gives memory to all of them, the outputs included. */
enum {{
{positions}  MODEL_ARGUMENT_COUNT
}};

{constants}
#endif
"""

_TEST_CASE = """\
/* One call of the program, and what it should give. */
{arguments}
static const expectation test_expectations[] = {{
{expectations}  {{-1, NULL, NULL, NULL, 0}}
}};
"""


def _with_shapes_as_outputs(bundle: Bundle) -> Bundle:
    """To C, a shape that depends on data is one more output to check."""
    keys = {each.shape_holder: f"shape of {each.output}" for each in bundle.program.arguments if each.shape_holder}
    arguments = [each.replace(output=keys.get(each.name, each.output)) for each in bundle.program.arguments]
    shapes = {f"shape of {key}": np.array(expected.shape, np.int64) for key, expected in bundle.expected.items()}
    return replace(bundle, program=bundle.program.replace(arguments=arguments), expected=bundle.expected | shapes)


class Headers:
    def __init__(self, module: Module, bundle: Bundle) -> None:
        self.bundle = bundle = _with_shapes_as_outputs(bundle)
        self.program = bundle.program
        self.params = {param.name: param for param in parameters(module.loop_function(module.entry))}
        self.constants = [
            each for each in self.program.arguments if each.name in module.constants and each.output is None
        ]
        self.files: dict[str, bytes] = {}  # filled as the headers are written
        self.names: dict[str, str] = {}  # safe in C, and distinct even where a file system ignores case
        taken: set[str] = set()
        for argument in self.program.arguments:
            name = c_identifier(argument.name)
            while name.upper() in taken:
                name += f"_{len(taken)}"
            taken.add(name.upper())
            self.names[argument.name] = name
        host = self.program.host
        self.is_big_endian = str(target_machine(host.triple, host.cpu, host.features).target_data).startswith("E")

    def model(self) -> str:
        return _MODEL.format(
            entry=self.program.entry,
            uses_device=self.program.memory is Side.DEVICE,
            uses_libraries=any(site.is_library for site in self.program.launch_sites),
            sites=len(self.program.launch_sites),
            positions="".join(
                f"  {self._position(each)}, /* {self._summary(each)} */\n" for each in self.program.arguments
            ),
            constants=self._stored_list("model_constants", self.constants, "constants"),
        )

    def test_case(self) -> str:
        arguments = [each for each in self.program.arguments if each not in self.constants]
        return _TEST_CASE.format(
            arguments=self._stored_list("test_arguments", arguments, "data"),
            expectations="".join(self._expectation(each, each.output) for each in arguments if each.output is not None),
        )

    def _position(self, argument: Argument) -> str:
        return f"MODEL_ARG_{self.names[argument.name].upper()}"

    def _memory(self, argument: Argument) -> str:
        return "host" if argument.scalar or argument.on_host else self.program.memory.word

    def _summary(self, argument: Argument) -> str:
        param = self.params[argument.name]
        role = "output" if argument.output is not None else "constant" if argument in self.constants else "input"
        if not isinstance(param, Buffer):
            return f"{role}: {param.dtype} scalar"
        summary = f"{role}: {param.dtype}[{', '.join(map(show, param.shape))}] on the {self._memory(argument)}"
        if argument.shape_holder:
            summary += (
                f", filled only if it has room for the shape that is stored in {self.names[argument.shape_holder]}"
            )
        return summary

    def _stored_list(self, list_name: str, arguments: Iterable[Argument], folder: str) -> str:
        shapes, rows = [], []
        for argument in arguments:
            name, value, shape = self.names[argument.name], self.bundle.values[argument.name], "NULL"
            if value.ndim:
                shape = f"model_shape_{name}"
                shapes.append(f"static const int64_t {shape}[] = {{{', '.join(map(str, value.shape))}}};\n")
            is_blank = argument.output is not None and not np.frombuffer(value.tobytes(), np.uint8).any()
            file = "NULL" if is_blank else self._file(f"{folder}/{name}.bin", value)
            kind = f"LOWERLAB_{value.dtype.name.upper()}, LOWERLAB_{self._memory(argument).upper()}"
            rank = SCALAR_RANK if argument.scalar else value.ndim
            rows.append(f"  {{{self._position(argument)}, {file}, {{NULL, {shape}, {rank}, {kind}}}}},\n")
        head, end = f"static const lowerlab_stored {list_name}[] = {{\n", "  {-1, NULL, {NULL, NULL, 0, 0, 0}}\n};\n"
        return "".join([*shapes, head, *rows, end])

    def _expectation(self, argument: Argument, key: str) -> str:
        """What `reference/compare.py` accepts, written out for each element."""
        name, expected, slack = self.names[argument.name], self.bundle.expected.get(key), self.bundle.slack.get(key)
        answers_file, tolerances_file, count = "NULL", "NULL", 0
        if expected is not None:
            answers = expected[np.newaxis]
            if is_float(expected.dtype):
                allowed = tolerance(expected, typical_magnitude(expected), expected.dtype.name)
                allowed = np.asarray(allowed if slack is None else np.maximum(allowed, slack), np.float64)
                tolerances_file = self._file(f"data/{name}.tolerance.bin", allowed)
            elif slack is not None:
                answers = np.concatenate([answers, slack.astype(expected.dtype)])
            answers_file, count = self._file(f"data/{name}.expected.bin", answers), len(answers)
        return f'  {{{self._position(argument)}, "{name}", {answers_file}, {tolerances_file}, {count}}},\n'

    def _file(self, path: str, value: Array) -> str:
        bits = value.view(f"u{value.itemsize}")
        self.files[path] = bits.astype(bits.dtype.newbyteorder(">" if self.is_big_endian else "<")).tobytes()
        return f'"{path}"'
