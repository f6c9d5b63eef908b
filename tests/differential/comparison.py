"""Runs programs in every way there is, and finds those whose results are not the interpreter's on the source.

Starting a tool or a driver costs more than a program does, so a batch of them goes through each as one module.
"""

import os
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np

from gpucc import backends
from gpucc.backends.interface import Request
from gpucc.options import Options
from gpucc.reflection import describe_kernels
from gpucc.runtime.interpreter import Settings, interpret
from gpucc.runtime.launch import Launch, dense
from tests.differential.generator import generate, module_text
from tests.support import drivers, gpu, launchers, tools
from tests.support.compiler import load, to_core
from tests.support.devices import Device, build, validate
from tests.support.launch_file import LaunchFile
from tests.support.retarget import retarget

BATCH = 20  # so many seeds in a row have the same targets
ORDERS = "interleaved", "reverse", "forward"
VERSIONS = (
    ("sm_90", "sm_90", "sm_75"),
    ("gfx90a", "gfx1100"),
    ("vulkan1.2", "vulkan1.3", "vulkan1.2", "vulkan1.1", "vulkan1.3"),
    ("opencl3.0", "opencl1.2", "opencl3.0", "opencl3.0", "opencl1.2", "opencl3.0", "opencl3.0"),
)


class Disagreement(NamedTuple):
    seed: int
    way: str
    what: str
    is_excused: bool = False  # it is a known fault of the driver


def targets_of(seed):
    return [versions[seed // BATCH % len(versions)] for versions in VERSIONS]


def programs_of(seeds):
    """On Vulkan, one module cannot mix open block sizes with fixed ones."""
    return [
        generate(
            seed, fixes_block_size=seed // BATCH % 11 > 3, atomic_bits=32 if "opencl1.2" in targets_of(seed) else 64
        )
        for seed in seeds
    ]


def compare(programs, folder):
    """The programs must be of one batch."""
    expected, found = {}, []
    for program in programs:
        try:
            expected[program] = _interpret_source(program)
        except Exception as problem:
            found.append(Disagreement(program.seed, "source", repr(problem)))
    if not expected:
        return found
    module = load(module_text(expected))
    ways = [(target, level) for target in targets_of(programs[0].seed) for level in (0, 3)]
    for number, (target, level) in enumerate(ways):
        cores = [program for program in expected if program.seed % len(ways) == number]
        device = Device(target, level, folder)
        for program, way, results in _singling_out(partial(_results, device, cores), module, list(expected)):
            if what := _difference(expected[program], results):
                is_excused = way != "as core" and _blames_intel(device, program, expected[program], what)
                found.append(Disagreement(program.seed, f"{target} -O{level} {way}", what, is_excused))
    return found


def compare_on_gpu(programs):
    found = []
    for program in programs:
        expected = _interpret_source(program)
        for device in (gpu.Gpu(kind, level) for kind in gpu.KINDS for level in (0, 3)):
            if what := _difference(expected, _alone(device, program)):
                found.append(Disagreement(program.seed, f"{device.kind} -O{device.level} on {device.name}", what))
    gpu.close()
    return found


def _alone(device, program, **options):
    sizes = {"blocks": program.grid, "threads": program.block, "dynamic_shared": program.dynamic_shared}
    try:
        return device.run(module_text([program]), *program.arguments().values(), **sizes, **options)
    except AssertionError as problem:
        return problem


def _blames_intel(device, program, expected, what):
    """Whether it looks like one of two faults of Intel's vectoriser, and the kernel is right without that.

    It crashes on a few valid kernels. And it gets a private array wrong if its optimiser has made a choice between two
    pointers into it, as OpenCL C shows too: `uint a[12], *row = t % 2 ? a + 6 : a; row[t % 5] = 100;`.
    Without it, every cluster gets the first one's reduction, also from OpenCL C. So those then go by shuffles.
    """
    if not device.target.startswith("opencl") or not ("memref.alloca" in program.text or "Stack dump" in what):
        return False
    with mock.patch.dict(os.environ, CL_CONFIG_USE_VECTORIZER="false"):
        return not _difference(expected, _alone(device, program, features=("-GroupNonUniformClustered",)))


def _singling_out(run, module, programs):
    """A crash takes a whole batch with it, so then each half gets a run of its own."""
    try:
        return list(run(module, programs))
    except Exception as problem:
        if len(programs) == 1:
            return [(programs[0], "failed", problem)]
    halves = programs[: len(programs) // 2], programs[len(programs) // 2 :]
    return [result for half in halves for result in _singling_out(run, load(module_text(half)), half)]


def _difference(expected, results):
    if isinstance(results, Exception):
        return f"{type(results).__name__}: {results}"
    for (name, wanted), given in zip(expected.items(), results, strict=True):
        if len(wrong := np.argwhere(wanted != given)):
            place = min(map(tuple, wrong.tolist()), key=lambda place: place[::-1])
            return f"%{name}{list(place)} is {given[place]}, not {wanted[place]}; {len(wrong)} differ"
    return None


def _interpret(module, program, args, **settings):
    args = [dense(arg) if isinstance(arg, np.ndarray) and arg.ndim else np.array(arg) for arg in args]
    interpret(
        module, program.name, Launch(program.grid, program.block, program.dynamic_shared, args), Settings(**settings)
    )


def _interpret_source(program):
    """The settings must make no difference."""
    args, seed = program.arguments(), program.seed
    module = load(module_text([program]))
    _interpret(module, program, args.values(), index_bits=(32, 64)[seed % 2], subgroup_size=(8, 32, 64)[seed % 3])
    return args


def _interpret_core(core, params, program, subgroup_size):
    args = list(program.arguments().values())

    def value(param):
        if param["role"] in ("data", "allocated"):
            return args[param["arg"]].reshape(-1)
        if param["role"] == "value":
            return args[param["arg"]]
        memory = dense(args[param["arg"]])
        return np.int64(0 if param["role"] == "offset" else getattr(memory, param["role"] + "s")[param["dim"]])

    settings = {"index_bits": core.target.index_bits, "subgroup_size": subgroup_size, "checked": False}
    _interpret(core.module, program, [value(param) for param in params if "arg" in param], **settings)
    return args


def _results(device, interpreted, module, programs):
    """Gives each program's arguments after it has run, and for some also after their core has been interpreted."""
    (back_end, target), options, ignore = backends.find(device.target), Options(level=device.level), lambda _: None
    is_llvm = "llvm" in back_end.extensions
    core = to_core(module, target, options, ignore)
    emitted = back_end.emit(Request(core, ["llvm" if is_llvm else "bin"], options, ignore))
    params = {kernel["name"]: kernel["params"] for kernel in describe_kernels(core, emitted.placements)}
    files, paths = [], [device.folder / f"{program.name}.bin" for program in programs]
    for program, path in zip(programs, paths, strict=True):
        if program in interpreted:
            yield program, "as core", _interpret_core(core, params[program.name], program, device.subgroup_size)
        args = list(program.arguments().values())
        files.append(LaunchFile(params[program.name], args, program.grid, program.block, program.dynamic_shared))
        path.write_bytes(files[-1].data)
    if is_llvm:
        executable = device.link(retarget(emitted.outputs["llvm"].decode(), *(program.name for program in programs)))
        for number, (program, path) in enumerate(zip(programs, paths, strict=True)):
            tools.run(executable, path, device.subgroup_size, ORDERS[program.seed % len(ORDERS)], number)
    else:
        words = (word for program, path in zip(programs, paths, strict=True) for word in (path, program.name))
        output = validate(device.target, emitted.outputs["bin"], device.folder)
        kind = "vulkan" if device.is_vulkan else "opencl"
        launchers.launch(build(kind), drivers.environment(kind), output, *words)
    for program, file, path in zip(programs, files, paths, strict=True):
        yield program, "executed", file.results(path.read_bytes())
