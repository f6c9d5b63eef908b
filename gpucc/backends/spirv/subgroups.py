"""Writes the subgroup ops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpucc.backends.spirv.encoding import Id, enum
from gpucc.backends.spirv.instructions import FLOAT_REDUCTIONS, INTEGER_REDUCTIONS, SUBGROUP_IDS, UNIFORM_REDUCTIONS
from gpucc.core import forms
from gpucc.ir.nodes import Op
from gpucc.ir.types import I32, INDEX

if TYPE_CHECKING:
    from gpucc.backends.spirv.function import SpirvFunction

_WITH_SUBGROUP_OPS = (1, 3)  # the version of SPIR-V


def write(function: SpirvFunction, op: Op) -> list[Id]:
    module = function.module
    module.version = max(module.version, _WITH_SUBGROUP_OPS)
    module.require("GroupNonUniform")
    if op.name in SUBGROUP_IDS:
        return [_identify(function, op)]
    type, scope, operands = module.type(op.result.type), function.word("Scope", "Subgroup"), op.operands
    if op.name == "gpu.subgroup_reduce":
        return [_reduce(function, op, scope)]
    if op.name == "gpu.subgroup_broadcast" and len(operands) == 1:
        module.require("GroupNonUniformBallot")
        return [function.define("OpGroupNonUniformBroadcastFirst", type, scope, function.name(operands[0]))]
    module.require("GroupNonUniformShuffle")
    name = "OpGroupNonUniformShuffleXor" if op.props["mode"] == "xor" else "OpGroupNonUniformShuffle"
    return [function.define(name, type, scope, *function.all_names(operands[:2])), 0]


def _identify(function: SpirvFunction, op: Op) -> Id:
    """OpenCL's own size of a subgroup is less for a block's last."""
    module, name = function.module, SUBGROUP_IDS[op.name]
    word = module.type(I32)
    name = "SubgroupMaxSize" if name == "SubgroupSize" and not module.environment.is_shader else name
    value = function.read_builtin(name, word)
    return value if word == module.type(INDEX) else function.define("OpUConvert", module.type(INDEX), value)


def _reduce(function: SpirvFunction, op: Op, scope: Id) -> Id:
    module, type = function.module, op.result.type
    name = (FLOAT_REDUCTIONS if type.is_float else INTEGER_REDUCTIONS)[forms(op)[0]]
    cluster = [module.constant(I32, op.props["cluster_size"])] if "cluster_size" in op.props else []
    has_groups = not module.environment.is_shader and not module.target.forbids("Groups")
    if "uniform" in op.props and name in UNIFORM_REDUCTIONS and not cluster and has_groups:
        name, capability = UNIFORM_REDUCTIONS[name], "Groups"  # which more runtimes have
    else:
        capability = "GroupNonUniformClustered" if cluster else "GroupNonUniformArithmetic"
    module.require(capability)
    operation = enum("GroupOperation", "ClusteredReduce" if cluster else "Reduce")
    return function.define(name, module.type(type), scope, operation, function.name(op.operands[0]), *cluster)
