"""From the options' target strings to what the passes and the LLVM generator are told."""

from __future__ import annotations

from compiler.common.side import Side
from compiler.ir.module import Target
from compiler.ir.origin import NOWHERE, fault
from compiler.ir.target import DEVICE_KINDS, HOST_KINDS, hosts_named, kind_name, target_kind
from compiler.job.machine import Host
from compiler.job.options import Options


def target_of(options: Options) -> Target:
    """A device given as the host is let through: VerifyTargets explains it, with the earlier passes on show."""
    kind, hosts = kind_name(options.target), hosts_named(options.target, options.host)
    if kind not in ("opencl", *HOST_KINDS):
        message = f"lowerlab has no target `{kind}`. It compiles for `opencl` and for `llvm`."
        fix = "Use `--target opencl`: it runs kernels written for any GPU."
        raise fault(NOWHERE, "unsupported", message, fix, fix_options={"target": "opencl"})
    if any(host in DEVICE_KINDS for host in hosts):
        return Target(target_kind(kind, NOWHERE), Side.DEVICE)
    if hosts[0] not in HOST_KINDS:
        message = f"lowerlab has no host `{hosts[0]}`. Its host code is compiled by LLVM."
        raise fault(NOWHERE, "unsupported", message, "Use `--host llvm`.", fix_options={"host": "llvm"})
    return Target(Side.DEVICE, Side.HOST) if kind == "opencl" else Target(Side.HOST)


def host_string(options: Options, here: Host, leaves_machine: bool) -> str:
    """With `--target "llvm -mtriple=..."` the target is the host.

    Code that leaves this machine is for any processor of this kind unless one is named.
    """
    is_detailed = kind_name(options.target) == "llvm" and len(options.target.split()) > 1
    chosen = options.target if is_detailed else options.host
    chosen = chosen if kind_name(chosen) == "llvm" else "llvm"
    return f"{chosen} -mtriple={here.triple}" if leaves_machine and "mtriple" not in chosen else chosen
