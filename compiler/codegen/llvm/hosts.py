"""From a TVM target string, such as `llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76`, to a `Host`."""

from __future__ import annotations

import re

from compiler.codegen.llvm.trial import complaint_about
from compiler.common.diagnostic import DiagnosticError
from compiler.job.machine import Host

_DEVICE_ARCHITECTURES = ("nvptx", "amdgcn", "r600", "spir", "dxil")
_RISCV_BASELINE = "+m,+a,+f,+d,+c"  # what Linux on RISC-V assumes

# TVM's other options for LLVM targets. None of them changes what a program computes.
_IGNORED_OPTIONS = (
    "cl-opt device from_device interface-api jit keys libs link-params mabi mfloat-abi model num-cores opt-level "
    "runtime system-lib tag unpacked-api vector-width"
)

_EXAMPLE = "Write `llvm` for this machine, or for example `llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76`."


def resolve_host(target_string: str, machine_host: Host) -> Host:
    options = _read_options(target_string)
    triple = options.get("mtriple", machine_host.triple)
    cpu, features = options.get("mcpu", ""), options.get("mattr", "")
    if triple.startswith(_DEVICE_ARCHITECTURES):
        raise _refusal("host-target-is-device", f"`{triple}` is a GPU, which cannot run the host program.")
    if cpu == "native" or not (cpu or "mtriple" in options):
        cpu, features = machine_host.cpu, ",".join(filter(None, (machine_host.features, features)))
    elif triple.startswith("riscv") and not (cpu or features):
        features = _RISCV_BASELINE
    host = Host(triple=triple, cpu=cpu, features=features)
    if host != machine_host and (complaint := complaint_about(triple, cpu, features)):
        raise _refusal("unknown-target", f"LLVM cannot generate code for `{target_string}`: {complaint}.")
    return host


def _read_options(target_string: str) -> dict[str, str]:
    kind, *words = target_string.split() or [""]
    if kind != "llvm":
        raise _refusal("unknown-target", f"`{target_string}` is not an LLVM target.")
    options = {}
    for word in words:
        name, _, value = word.lstrip("-").partition("=")
        value = value.strip("'\"")
        if name in _IGNORED_OPTIONS.split():
            continue
        if name not in ("mtriple", "mcpu", "mattr"):
            raise _refusal("unknown-target", f"`{word}` is not an option of LLVM targets.")
        if not re.fullmatch(r"[\w.,+-]{1,4000}", value, re.ASCII) or "help" in value:
            raise _refusal("unknown-target", f"`{word}` does not give `-{name}` a value that LLVM knows.")
        options[name] = value
    return options


def _refusal(code: str, message: str) -> DiagnosticError:
    return DiagnosticError.saying(code, message, _EXAMPLE)
