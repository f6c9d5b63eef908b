"""This machine's GPU, through CUDA or Vulkan, behind the face of the tests' devices. It needs no outside tool."""

from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from gpucc.runtime.devices import DeviceError
from gpucc.runtime.launch import Launch, Memory
from tests.support.compiler import compile_text
from tests.support.driver_process import Driver, describe
from tests.support.launch_file import GUARD, LaunchFile, pages

KINDS = "cuda", "vulkan"
_drivers = {}


def _driver(kind):
    if kind not in _drivers:
        with ExitStack() as unless_it_opens:
            driver = unless_it_opens.enter_context(Driver(kind, {}))
            driver.facts = driver.call(describe, kind)
            unless_it_opens.pop_all()
        _drivers[kind] = driver
    return _drivers[kind]


def close():
    """A pool's worker must, or it waits for them as it ends."""
    while _drivers:
        _drivers.popitem()[1].__exit__()


class Gpu:
    def __init__(self, kind, level, folder=None):
        self.kind, self.level, self.folder, self.printed = kind, level, folder, ""
        self.name, self.target, self.subgroup_size = _driver(kind).facts
        self.is_vulkan = kind == "vulkan"
        self.index = np.int32 if self.is_vulkan else np.int64

    def run(self, text, *args, threads=1, blocks=1, dynamic_shared=0, name=None, **options):
        """As `Device.run`. Only writes past the end of a buffer are seen."""
        compiled = compile_text(text, self.target, "bin", level=self.level, **options)
        if b"DebugPrintf" in compiled.outputs["bin"]:
            pytest.skip("printing on Vulkan needs the validation layer")
        kernel = {k["name"]: k for k in compiled.reflection["kernels"]}[name] if name else compiled.kernel
        grid, block = ((sizes, 1, 1) if isinstance(sizes, int) else sizes for sizes in (blocks, threads))
        file = LaunchFile(kernel["params"], args, grid, block, dynamic_shared)
        launch = Launch(grid, block, dynamic_shared, _arguments(file, kernel["params"]))
        try:
            done = _driver(self.kind).launch(
                compiled.outputs["bin"], {**compiled.reflection, "kernels": [kernel]}, launch
            )
        except (DeviceError, TimeoutError, BrokenProcessPool) as problem:  # which may have ruined the context
            with suppress(ProcessLookupError):
                _drivers.pop(self.kind).kill()
            raise AssertionError(repr(problem)) from None
        self.printed, after = done.printed, bytearray(file.data)
        for arg, given in zip(args, done.args, strict=True):
            if isinstance(given, Memory):
                start = file.buffers[id(arg)].start
                after[start : start + given.storage.size] = given.storage.tobytes()
        return file.results(after)


def _arguments(file, params):
    data = np.frombuffer(file.data, np.uint8)
    storages = {key: data[b.start : b.start + pages(b.owner.nbytes) + GUARD] for key, b in file.buffers.items()}

    def given(position, arg):
        if not isinstance(arg, np.ndarray):
            return np.array([file.value(param) for param in params if param.get("arg") == position], "V8")
        strides = tuple(stride // arg.itemsize for stride in arg.strides)
        return Memory(storages[id(arg)], 0, file.buffers[id(arg)].field("offset", None), arg.shape, strides)

    return [given(position, arg) for position, arg in enumerate(file.args)]
