"""What the children of both roles can reach. Every secret, store, device and socket here is the test's own."""

import contextlib
import os
import platform
import secrets
import socket
import tempfile
from pathlib import Path

import pytest

from tasks.sandbox import landlock, linux
from tasks.sandbox.channel import Message
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings

pytestmark = pytest.mark.skipif(not linux.AVAILABLE, reason="only Linux can confine a child")

SECRET = f"stand-in-{secrets.token_hex(16)}"
DENIED = ("EACCES", "EPERM")

# A clone or a data folder may well lie under /usr, which children need.
CLONES = ("srv/lowerlab", "usr/src/lowerlab")
DATA = "usr/local/share/lowerlab"
PRIVATE = [
    f"{DATA}/links/abcdef.zip",
    "usr/local/etc/redis.key",
    "usr/local/etc/s3-credentials",
    "home/.aws/credentials",
    "home/.local/share/lowerlab/links/abcdef.zip",
    *(f"{clone}/{file}" for clone in CLONES for file in ("deploy/.env", "tls.key", "links/abcdef.zip")),
]
NEEDED = [f"{DATA}/opencl/lib/libpocl.so", "usr/lib/libc.so", *(f"{clone}/package/__init__.py" for clone in CLONES)]
GPU_DEVICES = """
    nvidia0 nvidiactl nvidia-uvm nvidia-uvm-tools nvidia-caps/nvidia-cap1 kfd dri/renderD128 dri/card0 dxg mali0
    dma_heap/system
"""
GPU_FILES = """
    proc/driver/nvidia/params proc/devices proc/modules proc/sys/vm/mmap_min_addr proc/sys/dev/i915/perf_stream_paranoid
    sys/devices/system/memory/block_size_bytes sys/class/kfd/kfd/topology/generation_id opt/rocm-6.4/lib/libamdocl64.so
    opt/intel/oneapi/libintelocl.so usr/lib/wsl/lib/libdxcore.so etc/drirc
"""
GPU_VARIABLES = "CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK RUSTICL_ENABLE DRI_PRIME"


def make(path, text="kept"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A worker's machine, and its environment."""
    root = tmp_path_factory.mktemp("root")
    markers = [f"{DATA}/opencl/conda-meta/history", *(f"{clone}/pyproject.toml" for clone in CLONES)]
    for file in (*PRIVATE, *NEEDED, *markers, *GPU_FILES.split(), *(f"dev/{name}" for name in GPU_DEVICES.split())):
        make(root / file)
    (root / "dev/nvidia1").symlink_to("/dev/zero")  # a real device, since only those have ioctls
    (root / DATA / "latest").symlink_to("links")
    vendors = make(root / DATA / "opencl/etc/OpenCL/vendors/pocl.icd", str(root / NEEDED[0])).parent
    environment = {
        "HOME": root / "home",
        "PYTHONPATH": os.pathsep.join(str(root / clone) for clone in CLONES),
        "OCL_ICD_VENDORS": vendors,
        "LOWERLAB_HOME": root / DATA,
        "LOWERLAB_LINKS": "",
        "LOWERLAB_REDIS_URL": f"rediss://:{SECRET}@127.0.0.1?ssl_keyfile={root / PRIVATE[1]}",
        "AWS_SHARED_CREDENTIALS_FILE": root / PRIVATE[2],
        "CUDA_CACHE_PATH": root / "home/.nv",
        **dict.fromkeys(("LOWERLAB_TOKEN", "AWS_SECRET_ACCESS_KEY", "FSSPEC_S3_SECRET", "GPU_CLOUD_API_KEY"), SECRET),
        **dict.fromkeys(GPU_VARIABLES.split(), "0"),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, str(value))
        yield root


@pytest.fixture(scope="module")
def workers_file(root):
    """One that the worker has open, and that any process which it starts may inherit."""
    with open(root / PRIVATE[0]) as file:
        os.set_inheritable(file.fileno(), True)
        yield file


@pytest.fixture(scope="module")
def start(root, workers_file):
    with contextlib.ExitStack() as stack:
        launchers = {
            role: stack.enter_context(Launcher(f"tests.tasks.probing.{role}", Settings()))
            for role in ("compiling", "running", "unconfined")
        }

        @contextlib.contextmanager
        def start(role, **environment):
            with launchers[role].start_child({"STAND_IN_ROOT": str(root), **environment}) as child:
                child.wait_until_ready()
                if any(missing.startswith(("Landlock", "seccomp")) for missing in child.missing_protections):
                    pytest.skip(f"this system lacks {child.missing_protections}")
                yield child

        yield start


@pytest.fixture(params=["compiling", "running"])
def role(request):
    return request.param


@pytest.fixture
def child(start, role):
    with start(role) as child:
        yield child


@pytest.fixture
def unconfined(start):
    with start("unconfined") as child:
        yield child


def attempt(child, action, target=""):
    return child.ask(Message(action, {"target": str(target).encode()}))["result"].decode()


def environment_of(child):
    return dict(each.split("=", 1) for each in child.ask(Message("environment"))["all"].decode().split("\0"))


def assert_only_unconfined(child, unconfined, action, target):
    assert attempt(child, action, target) in DENIED, (action, target)
    assert attempt(unconfined, action, target) == "done", (action, target)


def test_stores_and_keys_are_hidden_beside_the_code_and_drivers_that_it_needs(root, child, unconfined):
    assert child.missing_protections == []
    for file in (*PRIVATE, f"{DATA}/latest/abcdef.zip"):
        assert_only_unconfined(child, unconfined, "read", root / file)
        assert_only_unconfined(child, unconfined, "list", (root / file).parent)
        assert_only_unconfined(child, unconfined, "watch", (root / file).parent)
    assert {attempt(child, "read", root / file) for file in NEEDED} == {"done"}


def test_a_store_among_the_code_is_reported(root, start, role, monkeypatch):
    link = make(root / CLONES[0] / "package/links/abcdef.zip")
    monkeypatch.setenv("LOWERLAB_LINKS", f"file://{link.parent}")
    with start(role) as child:
        (missing,) = child.missing_protections
        assert attempt(child, "read", link) == "done"
    assert f"a way to hide {link.parent}" in missing


def test_no_secret_is_in_its_environment_or_memory(start, role, monkeypatch):
    monkeypatch.setenv("LOWERLAB_LINKS", f"s3://key:{SECRET}@bucket/links")
    with start(role) as child:
        assert SECRET not in repr(environment_of(child))
        assert child.ask(Message("memory"))["found"] == b""
    with start(role, HANDED_OVER=SECRET) as control:
        assert SECRET in repr(environment_of(control))
        assert control.ask(Message("memory"))["found"] == SECRET.encode()


def test_it_inherits_only_its_channel_and_its_log(child):
    held = [target.decode() for target in child.ask(Message("descriptors")).values()]
    null, output, errors, channel = (target for target in held if not target.startswith("/proc/"))
    assert null == os.devnull and output == errors and output.endswith("(deleted)") and channel.startswith("socket:")


def test_the_workers_process_is_out_of_reach(root, child, unconfined, workers_file):
    for entry in ("environ", "cmdline", "maps", f"fd/{workers_file.fileno()}", f"root{root / PRIVATE[0]}"):
        assert_only_unconfined(child, unconfined, "read", f"/proc/{os.getpid()}/{entry}")
    assert_only_unconfined(child, unconfined, "set-limit", os.getpid())


def test_another_jobs_scratch_folder_is_out_of_reach(child, unconfined):
    assert attempt(unconfined, "write", "kernel.so") == "done"
    theirs = Path(environment_of(unconfined)["TMPDIR"], "kernel.so")
    for action, target in (("read", theirs), ("write", theirs), ("list", theirs.parent)):
        assert_only_unconfined(child, unconfined, action, target)


def test_it_changes_no_file_outside_its_scratch_folder(root, child, unconfined):
    for folder in (f"{DATA}/links", f"{DATA}/opencl/lib", f"{CLONES[0]}/package"):
        for action in ("write", "empty", "truncate", "chmod", "touch", "create", "hard-link", "rename", "remove"):
            file = make(root / folder / secrets.token_hex(4))
            before = file.stat()
            assert attempt(child, action, file) in (*DENIED, "EXDEV"), (action, folder)
            assert file.stat() == before
            assert attempt(unconfined, action, file) == "done", (action, folder)
    assert {attempt(child, action, "own") for action in ("write", "read", "create", "rename")} == {"done"}


@pytest.mark.parametrize(
    ("action", "kind", "addresses"),
    [
        ("tcp", socket.SOCK_STREAM, ["loopback"]),
        ("udp", socket.SOCK_DGRAM, ["loopback"]),
        ("stream", socket.SOCK_STREAM, ["path", "abstract"]),
        ("packets", socket.SOCK_SEQPACKET, ["path", "abstract"]),
        ("datagram", socket.SOCK_DGRAM, ["path", "abstract"]),
        ("pair", socket.SOCK_DGRAM, ["path", "abstract"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_arrives_at_a_socket(child, unconfined, action, kind, addresses):
    for address in addresses:
        family = socket.AF_INET if address == "loopback" else socket.AF_UNIX
        with tempfile.TemporaryDirectory() as folder, socket.socket(family, kind) as listener:
            listener.bind({"loopback": ("127.0.0.1", 0), "path": f"{folder}/s", "abstract": f"\0{folder}"}[address])
            target = listener.getsockname()[1] if address == "loopback" else os.fsdecode(listener.getsockname())
            if kind != socket.SOCK_DGRAM:
                listener.listen()
            listener.setblocking(False)
            assert attempt(child, action, target) in (*DENIED, "ENOENT")
            with pytest.raises(BlockingIOError):
                receive(listener)
            assert attempt(unconfined, action, target) == "done"
            listener.settimeout(10)
            receive(listener)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Only x86-64 numbers its calls twice.")
@pytest.mark.parametrize("number", [41, 42, 91, 539], ids=["socket", "connect", "fchmod", "process_vm_readv"])
def test_a_denied_call_is_denied_by_its_x32_number_too(child, unconfined, number):
    """The arguments are senseless, so a call that is let through fails in another way."""
    assert attempt(child, "x32", number) == "EPERM" != attempt(unconfined, "x32", number)


def receive(listener):
    return listener.recv(5) if listener.type == socket.SOCK_DGRAM else listener.accept()[0].close()


def test_only_a_running_child_has_the_gpus_device_files(root, start):
    with start("running") as running, start("compiling") as compiling:
        for device in (root / "dev" / name for name in GPU_DEVICES.split()):
            assert [attempt(running, action, device) for action in ("read", "write")] == ["done", "done"], device
            assert {attempt(running, action, device) for action in ("create", "remove")} == {"EACCES"}, device
            assert {attempt(compiling, action, device) for action in ("read", "write")} == {"EACCES"}, device
        assert attempt(running, "list", root / "dev/dri") == "done"


def test_an_ioctl_reaches_a_gpus_device_file(root, start):
    with start("running") as child:
        assert attempt(child, "control", root / "dev/nvidia1") == "ENOTTY"  # the device's own answer
        if linux.call("syscall", landlock._CREATE_RULESET, None, 0, landlock._ASK_VERSION) >= 5:
            assert attempt(child, "control", "/dev/urandom") == "EACCES"


def test_a_driver_has_its_files_variables_and_a_cache_of_its_own(root, start):
    with start("running") as child:
        assert {attempt(child, "read", root / file) for file in GPU_FILES.split()} == {"done"}
        environment = environment_of(child)
        assert {environment.get(name) for name in GPU_VARIABLES.split()} == {"0"}
        for cache in ("CUDA_CACHE_PATH", "NEO_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "XDG_CACHE_HOME"):
            assert attempt(child, "write", Path(environment[cache], "kernel")) == "done"


def test_nvidias_driver_can_name_its_threads_and_listen_but_takes_no_connection(start, unconfined):
    with start("running") as child:
        assert attempt(child, "name-a-thread", "cuda") == attempt(child, "listen") == "done"
        assert (attempt(child, "listen", "accept"), attempt(unconfined, "listen", "accept")) == ("EPERM", "EAGAIN")
