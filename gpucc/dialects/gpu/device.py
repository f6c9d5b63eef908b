"""The `gpu` ops that run on the device."""

from gpucc.dialects import common
from gpucc.frontend.properties import FLAG, STRING, Enum, Int
from gpucc.frontend.verifier import Scope
from gpucc.ir.nodes import Op, types_of
from gpucc.ir.opdef import OpDef, Trait
from gpucc.ir.types import I8, I32, INDEX
from gpucc.spaces import Space

_PER_AXIS = "thread_id block_id block_dim grid_dim global_id cluster_id cluster_dim cluster_block_id cluster_dim_blocks"
_BOUND = {"upper_bound": Int(INDEX).optional()}
_BOUND_SYNTAX = "{{upper_bound $upper_bound}} attrs"
_ON_INTEGERS = "minui minsi maxui maxsi and or xor"
_ON_FLOATS = "minnumf maxnumf minimumf maximumf"
_REDUCTION = Enum(f"add mul {_ON_INTEGERS} {_ON_FLOATS}", "#gpu<all_reduce_op {}>")
_REDUCTION_TYPE = common.functional_type("value", results="result")


def _check_dynamic_shared(op: Op, scope: Scope) -> None:
    type = op.result.memref
    in_function = scope.inside("gpu.func", "func.func") and scope.inside("gpu.module")
    if not in_function and not scope.inside("gpu.launch"):
        raise op.error("must be inside a function of a gpu.module, or inside a gpu.launch")
    if type.shape != (None,) or type.element is not I8 or type.layout or type.space is not Space.WORKGROUP:
        raise op.error(f"must give memref<?xi8, #gpu.address_space<workgroup>>, but gives {type}")


def _check_reduction(op: Op, scope: Scope) -> None:
    kind, type = op.props.get("op"), op.result.type
    if kind in (_ON_INTEGERS if type.scalar.is_float else _ON_FLOATS).split():
        raise op.error(f"cannot apply {kind} to {type}")


def _check_all_reduce(op: Op, scope: Scope) -> None:
    if bool(op.regions[0]) == ("op" in op.props):
        raise op.error("needs either the name of a reduction or a body, and not both")
    _check_reduction(op, scope)
    if op.regions[0]:
        common.check_region(op, op.regions[0], types_of(op.results) * 2, types_of(op.results))


OPS = [
    *(
        OpDef(
            f"gpu.{name}",
            "-> result:index",
            f"$dimension {_BOUND_SYNTAX}",
            Trait.PURE,
            props={"dimension": Enum("x y z", "#gpu<dim {}>"), **_BOUND},
        )
        for name in _PER_AXIS.split()
    ),
    OpDef("gpu.lane_id", "-> result:index", _BOUND_SYNTAX, Trait.PURE, props=_BOUND),
    *(
        OpDef(name, "-> result:index", f"{_BOUND_SYNTAX} : type($result)", Trait.PURE, props=_BOUND)
        for name in ("gpu.subgroup_id", "gpu.subgroup_size", "gpu.num_subgroups")
    ),
    OpDef("gpu.barrier", "", "attrs"),
    OpDef(
        "gpu.dynamic_shared_memory",
        "-> result:memref",
        "attrs : type($result)",
        Trait.PURE,
        check=_check_dynamic_shared,
    ),
    OpDef(
        "gpu.all_reduce",
        "value:number -> result:=value",
        ("{{$op}} $value {{uniform$uniform}} region attrs", _REDUCTION_TYPE),
        props={"op": _REDUCTION.optional(), "uniform": FLAG},
        regions=1,
        check=_check_all_reduce,
    ),
    OpDef("gpu.yield", "operands*:any", common.YIELD_SYNTAX, Trait.TERMINATOR, parents=("gpu.all_reduce",)),
    OpDef(
        "gpu.subgroup_reduce",
        "value:numbers -> result:=value",
        (
            "$op $value {{uniform$uniform}} {{cluster(size = $cluster_size{{, stride = $cluster_stride}})}} attrs",
            _REDUCTION_TYPE,
        ),
        props={
            "op": _REDUCTION,
            "uniform": FLAG,
            "cluster_size": Int(I32).optional(),
            "cluster_stride": Int(I32).optional(),
        },
        check=_check_reduction,
    ),
    OpDef(
        "gpu.shuffle",
        "value:numbers offset:i32 width:i32 -> result:=value valid:i1",
        "$mode $value, $offset, $width attrs : type($value)",
        props={"mode": Enum("xor up down idx", "#gpu<shuffle_mode {}>")},
    ),
    OpDef(
        "gpu.rotate",
        "value:numbers -> result:=value valid:i1",
        "$value, $offset, $width attrs : type($value)",
        props={"offset": Int(I32), "width": Int(I32)},
    ),
    OpDef(
        "gpu.subgroup_broadcast",
        "value:=result lane?:i32 -> result:any",
        "$value, $broadcast_type {{$lane}} attrs : type($result)",
        props={"broadcast_type": Enum("first_active_lane specific_lane", "#gpu<broadcast {}>")},
    ),
    OpDef("gpu.printf", "args*:scalar", "$format attrs{{, $args : type($args)}}", props={"format": STRING}),
]
