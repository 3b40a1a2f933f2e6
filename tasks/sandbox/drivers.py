"""Which OpenCL drivers the loader is shown. It loads all that it finds, so one that crashes must be kept from it."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

LEFT_OUT = "LOWERLAB_DRIVERS_LEFT_OUT"  # set-up gives it to workers and children: paths, as `drivers` gives them


def driver_files(environment: Mapping[str, str] = os.environ) -> list[Path]:
    """The .icd files, or the one library, that tell the OpenCL loader which drivers exist."""
    named = environment.get("OCL_ICD_VENDORS") or environment.get("OPENCL_VENDOR_PATH")
    vendors = Path(named or "/etc/OpenCL/vendors")
    return sorted(vendors.glob("*.icd")) if vendors.is_dir() else [vendors]


def drivers(environment: Mapping[str, str] = os.environ) -> list[Path]:
    """Those, and the libraries that some loaders take from a list as well."""
    return [*driver_files(environment), *_paths(environment.get("OCL_ICD_FILENAMES", ""))]


def left_out(environment: Mapping[str, str] = os.environ) -> list[Path]:
    return _paths(environment.get(LEFT_OUT, ""))


def leaving_out(unwanted: Iterable[Path]) -> dict[str, str]:
    """The variables under which a child does not load these."""
    return {LEFT_OUT: names} if (names := os.pathsep.join(map(str, unwanted))) else {}


def hide_left_out(scratch: Path) -> None:
    """Points this process's loader at a folder that names the other drivers alone. OpenCL must not have been used."""
    if not (unwanted := left_out()):
        return
    if libraries := [str(each) for each in _paths(os.environ.pop("OCL_ICD_FILENAMES", "")) if each not in unwanted]:
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(libraries)
    if set(files := driver_files()) & set(unwanted):
        (vendors := scratch / "vendors").mkdir()
        for file in set(files) - set(unwanted):
            with contextlib.suppress(OSError):  # the loader, too, passes over a file that it cannot read
                shutil.copyfile(file, vendors / file.name)
        os.environ["OCL_ICD_VENDORS"] = str(vendors)


def driver_threads(environment: Mapping[str, str]) -> int:
    """How many sound drivers may start. One for CPUs takes a thread for each processor, and there may be two."""
    asked = (environment.get(name, "") for name in ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"))
    return 2 * max([os.cpu_count() or 1, *(int(count) for count in asked if count.isdecimal())])


def _paths(text: str) -> list[Path]:
    return [Path(name) for name in text.split(os.pathsep) if name]
