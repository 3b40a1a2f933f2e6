"""Limits and lifetimes. Each field is read from the environment variable LOWERLAB_<FIELD>."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from compiler.common.contents import LARGE_BYTES
from compiler.common.limits import Limits

_LARGEST = 10**7
_FOR_EACH_MB_OF_MODEL = {
    "model_mb": 8,  # weights of 4 bits may be widened to 32
    "tensor_mb": 8,
    "memory_mb": 12,
    "file_mb": 2,  # TVM is handed its weights in files
    "scratch_mb": 8,
    "model_seconds": 2,
}


class SettingsError(Exception):
    """A setting has a value that makes no sense. The message is fit to show."""


@dataclass(frozen=True)
class Settings(Limits):
    """The limits on a job's size, which the compiler enforces, and those that are enforced around it."""

    compile_seconds: int = 60  # passes and reference together; the reference gives up by itself well before
    run_seconds: int = 30  # the driver's build, the checked call and the timed calls
    library_seconds: int = 60  # added to that for a program whose external library has to build its kernels
    model_seconds: int = 120  # added to each step's time for a program with over a megabyte of weights
    trial_seconds: int = 15  # one candidate of a search: its build, its check and its timing
    memory_mb: int = 4096  # resident, for a child and the processes that it starts, together
    file_mb: int = 256  # any one file in a child's scratch folder
    scratch_mb: int = 1024  # all of that folder
    job_processes: int = 32  # a child and those that it starts, such as a driver's linker
    job_threads: int = 256  # of all those, beyond the two for each processor that drivers may start
    scripts: int = 0  # 1 lets a worker execute users' Python, in the sandbox
    queue_seconds: int = 600  # how long a job may wait in one queue
    queue_length: int = 1000  # unfinished jobs of all clients together
    client_jobs: int = 250  # unfinished jobs of one address, which may be a whole class
    heartbeat_seconds: int = 10  # a worker that is silent for this long is taken for dead
    keep_seconds: int = 3600  # jobs, blobs and cached results
    store_mb: int = 2048  # all jobs and their blobs together; one address may hold half
    cache_mb: int = 256  # each kind of thing that is kept on disk for later jobs; with 0, nothing is
    link_store_mb: int = 10_240  # all links together
    link_mb: int = 512  # one link, unpacked
    compile_workers: int = 2  # compilations at once, for each `lowerlab worker`
    web_processes: int = 2  # for each `lowerlab serve` or `web`
    proxies: int = 0  # in front of the web server, and trusted to name the client and the scheme
    requests_per_minute: int = 60_000  # of one address, like the next five; a waiting page polls some 17 times a second
    jobs_per_minute: int = 3000
    links_per_minute: int = 600
    upload_mb_per_minute: int = 512
    render_seconds_per_minute: int = 20  # of processor time, on comparisons, offline files and repro files
    guesses_per_minute: int = 100  # wrong access tokens

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Settings:
        access_token(environment)  # checked with the rest, at start
        given = {field.name: environment.get(variable(field.name), "").strip() for field in fields(cls)}
        return cls(**{name: _whole_number(name, text) for name, text in given.items() if text})

    def with_room_for(self, model_bytes: int, environment: Mapping[str, str] = os.environ) -> Settings:
        """On the user's own machine, the limits that no variable sets grow with a large model."""
        if model_bytes <= LARGE_BYTES:
            return self
        megabytes = model_bytes >> 20
        grown = {name: getattr(Settings, name) + megabytes * each for name, each in _FOR_EACH_MB_OF_MODEL.items()}
        return replace(self, **{name: grown[name] for name in grown if not environment.get(variable(name), "").strip()})


def access_token(environment: Mapping[str, str] = os.environ) -> str:
    """Empty for a public playground. It is no field of `Settings`, since children are told those."""
    fix = "LOWERLAB_TOKEN must be 16 to 256 ASCII characters, with no spaces. `openssl rand -hex 16` makes one."
    token = environment.get("LOWERLAB_TOKEN", "").strip()
    return token and checked(token, Annotated[str, Field(min_length=16, max_length=256, pattern="^[!-~]*$")], fix)


def checked(text: str, kind: Any, complaint: str) -> Any:
    """A variable's text as a value of that type. Pydantic's own error is dropped, since it would quote a secret."""
    try:
        return TypeAdapter(kind).validate_python(text)
    except ValidationError:
        raise SettingsError(complaint) from None


def variable(field: str) -> str:
    return f"LOWERLAB_{field.upper()}"


def _whole_number(field: str, text: str) -> Any:
    default = getattr(Settings, field)
    least = 0 if field in ("scripts", "proxies", "cache_mb") else 1
    complaint = f"{variable(field)} is {text!r}, but must be a whole number from {least} to {_LARGEST:,}."
    fix = f"Unset it to get the default, {default}."
    return checked(text, Annotated[int, Field(ge=least, le=_LARGEST)], f"{complaint} {fix}")
