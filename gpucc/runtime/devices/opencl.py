"""OpenCL, through PyOpenCL, which frees each object with its last reference."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import pyopencl as cl

from gpucc.runtime.devices.arguments import Arguments, Pointer, lay_out
from gpucc.runtime.devices.builds import Builds
from gpucc.runtime.devices.device import Candidate, Device, DeviceError, Json, Limits, Rank, lacks
from gpucc.runtime.launch import Launch

# From the specification of OpenCL's SPIR-V environment. The build judges any other capability.
_EXTENSIONS = {
    "Float16": "cl_khr_fp16",
    "Float64": "cl_khr_fp64",
    "Int64Atomics": "cl_khr_int64_base_atomics",
    "GroupNonUniformArithmetic": "cl_khr_subgroup_non_uniform_arithmetic",
    "GroupNonUniformBallot": "cl_khr_subgroup_ballot",
    "GroupNonUniformClustered": "cl_khr_subgroup_clustered_reduce",
    "GroupNonUniformShuffle": "cl_khr_subgroup_shuffle",
}
_CONSTANT_SPACE = 2
_ADVICE = "install one that takes SPIR-V, such as Intel's, Mesa's Rusticl or PoCL"


def candidates() -> list[Candidate]:
    found: list[Any] = []
    with suppress(cl.Error):  # which is how the loader says that there is no platform
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += platform.get_devices()
    if not found:
        raise DeviceError(f"there is no OpenCL driver with a device: {_ADVICE}")
    usable = [each for each in found if _spirv_versions(each) and each.address_bits == 64]
    if not usable:
        raise DeviceError(f"the OpenCL driver of '{found[0].name.strip()}' takes no 64-bit SPIR-V: {_ADVICE}")
    return [Candidate(each.name.strip(), _rank(each), partial(OpenclDevice, each)) for each in usable]


def _optional(device: Any, name: str) -> Any:
    """What a device of another version does not know is None."""
    try:
        return device.get_info(getattr(cl.device_info, name))
    except (cl.Error, AttributeError):
        return None


def _spirv_versions(device: Any) -> list[str]:
    return re.findall(r"SPIR-V_(\d+\.\d+)", _optional(device, "IL_VERSION") or "")


def _rank(device: Any) -> Rank:
    if not device.type & cl.device_type.GPU:
        return Rank.OTHER
    return Rank.INTEGRATED_GPU if _optional(device, "HOST_UNIFIED_MEMORY") else Rank.DISCRETE_GPU


@contextmanager
def _reporting(what: str) -> Iterator[None]:
    try:
        yield
    except cl.Error as problem:
        raise DeviceError(f"{what}: {str(problem).strip()}") from None


class OpenclDevice(Device):
    def __init__(self, device: Any) -> None:
        self._device = device
        self._version: str = min(device.version.split()[1], "3.0")
        self._has_generic = self._version.startswith("2") or _optional(device, "GENERIC_ADDRESS_SPACE_SUPPORT")
        block = tuple(device.max_work_item_sizes[:3])
        grid = tuple((2**64 - 1) // threads for threads in block)  # only the count of all threads is limited
        limits = Limits(grid, block, device.max_work_group_size, device.local_mem_size)
        super().__init__(device.name.strip(), f"opencl{self._version if self._has_generic else 1.2}", None, limits)
        with _reporting(f"'{self.name}' cannot be opened"):
            self._context = cl.Context([device])
            self._queue = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self._kernels: Builds[Any] = Builds()

    def _run(self, binary: bytes, reflection: Json, kernel: Json, launch: Launch) -> float:
        self._check_features(binary, reflection)
        arguments = lay_out(kernel, launch, self._device.mem_base_addr_align // 8)
        self._check_buffers(arguments)
        with _reporting(f"'{self.name}' cannot build the kernel"):
            built = self._kernels.get(binary, lambda _: self._build(binary, reflection["target"], kernel["name"]))
        with _reporting(f"the launch failed on '{self.name}'"):
            most = built.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
            self._within(launch.block[0] * launch.block[1] * launch.block[2], most, "threads in a block of this kernel")
            return self._enqueue(built, arguments, launch, kernel["dynamic_shared"])

    def _check_features(self, binary: bytes, reflection: Json) -> None:
        extensions = self._device.extensions.split()
        for name in reflection["requires"]:
            if name in _EXTENSIONS and _EXTENSIONS[name] not in extensions:
                raise lacks(self.name, f"{name} ({_EXTENSIONS[name]})")
            if name == "GenericPointer" and not self._has_generic:
                raise lacks(self.name, name)
        version = f"{binary[6]}.{binary[5]}"  # in the header's second word
        if version > max(_spirv_versions(self._device)):
            raise lacks(self.name, f"SPIR-V {version}")

    def _check_buffers(self, arguments: Arguments) -> None:
        for buffer in arguments.buffers:
            self._within(buffer.size, self._device.max_mem_alloc_size, "bytes in a buffer")
        for param, value in arguments.params:
            if isinstance(value, Pointer) and param["address_space"] == _CONSTANT_SPACE:
                size = arguments.buffers[value.buffer].size - value.start
                self._within(size, self._device.max_constant_buffer_size, "bytes in a constant buffer")

    def _build(self, binary: bytes, target: str, name: str) -> Any:
        options = []
        if target >= "opencl2.0" and self._version >= "2.0":
            options.append(f"-cl-std=CL{self._version[0]}.0")
        if self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):  # the log of a good build
            return cl.Kernel(cl.Program(self._context, binary).build(options), name)

    def _enqueue(self, built: Any, arguments: Arguments, launch: Launch, takes_shared: bool) -> float:
        buffers = [cl.Buffer(self._context, cl.mem_flags.READ_WRITE, buffer.size) for buffer in arguments.buffers]
        copies = [(there, here.data) for there, here in zip(buffers, arguments.buffers, strict=True) if here.data.size]
        for there, data in copies:
            cl.enqueue_copy(self._queue, there, data)
        pointers = {value for _, value in arguments.params if isinstance(value, Pointer)}
        parts = {each: buffers[each.buffer][each.start :] if each.start else buffers[each.buffer] for each in pointers}
        values: list[Any] = [parts[value] if isinstance(value, Pointer) else value for _, value in arguments.params]
        if takes_shared:
            values.append(cl.LocalMemory(max(launch.dynamic_shared, 1)))  # it cannot be empty
        for position, value in enumerate(values):
            built.set_arg(position, value)
        threads = tuple(blocks * size for blocks, size in zip(launch.grid, launch.block, strict=True))
        event = cl.enqueue_nd_range_kernel(self._queue, built, threads, launch.block)
        event.wait()
        self._queue.finish()  # which flushes what the kernel printed
        for there, data in copies:
            cl.enqueue_copy(self._queue, data, there)
        return float(event.profile.end - event.profile.start) * 1e-9
