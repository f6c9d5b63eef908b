"""One of gpucc's own launchers, with its driver, in a process of its own."""

import multiprocessing
import os
import signal
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, cached_property
from typing import NamedTuple
from unittest import mock

from gpucc.runtime.devices import open_device
from gpucc.runtime.launch import Launch
from tests.support.compiler import compile_text

# In the driver's process

opened = cache(open_device)


def describe(kind, **variables):
    with mock.patch.dict(os.environ, variables):
        device = open_device(kind)
    return device.name, device.target, device.subgroup_size


class Done(NamedTuple):
    seconds: float
    wall: float
    args: list
    printed: str = ""


def launch_there(kind, binary, reflection, launch):
    start = time.perf_counter()
    seconds = opened(kind).launch(binary, reflection, launch)
    return Done(seconds, time.perf_counter() - start, launch.args)


def print_to(path):
    os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), 1)


# In this process


class Driver:
    def __init__(self, kind, environment):
        self.kind = kind
        self._output = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with mock.patch.dict(os.environ, environment):
            self.call(print_to, self._output.name)
        self._pid = self.call(os.getpid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pool.shutdown()
        self._output.close()

    def kill(self):
        """For when its kernel may never end."""
        os.kill(self._pid, signal.SIGKILL)
        self.__exit__()

    def call(self, function, *args, **options):
        return self._pool.submit(function, *args, **options).result(timeout=60)

    def printed(self):
        return self._output.read()

    @cached_property
    def target(self):
        return self.call(describe, self.kind)[1]

    def prepare(self, text, *args, threads=1, blocks=1, dynamic_shared=0, target=None, **options):
        compiled = compile_text(text, target or self.target, "bin", **options)
        grid, block = ((sizes, 1, 1) if isinstance(sizes, int) else sizes for sizes in (blocks, threads))
        return compiled.outputs["bin"], compiled.reflection, Launch(grid, block, dynamic_shared, args)

    def launch(self, *prepared):
        self.printed()
        return self.call(launch_there, self.kind, *prepared)._replace(printed=self.printed())

    def run(self, *args, **options):
        return self.launch(*self.prepare(*args, **options))
