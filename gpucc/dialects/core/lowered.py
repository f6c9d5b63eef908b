"""`gpucc.lowered`, the attribute in which a `gpu.module` records how far it has been lowered, and for which target."""

from gpucc.dialects.core import PARAM
from gpucc.frontend.properties import STRING, Int, ListOf
from gpucc.ir.attributes import Attribute, Number
from gpucc.ir.nodes import Op
from gpucc.ir.types import I64
from gpucc.support.typing import NamedTuple

LOWERED = "gpucc.lowered"


class Lowered(NamedTuple):
    target: str
    subgroup_size: int  # the size that the code relies on; 0 if any will do
    features: list[str]  # as --features spells them
    passes: list[str]  # the passes that have run and must not run again

    def attribute(self) -> Attribute:
        return {**self._asdict(), "subgroup_size": Number(self.subgroup_size, I64)}


_FIELDS = {"target": STRING, "subgroup_size": Int(I64), "features": ListOf(STRING), "passes": ListOf(STRING)}


def lowered(device: Op) -> Lowered | None:
    """Returns the module's record, if it has one. Raises an error if the record is malformed."""
    if (record := device.attrs.get(LOWERED)) is None:
        return None
    if isinstance(record, dict) and record.keys() == _FIELDS.keys():
        fields = {key: kind.decode(record[key]) for key, kind in _FIELDS.items()}
        if None not in fields.values() and fields["subgroup_size"] >= 0:
            return Lowered(**fields)
    raise device.error(f"needs {LOWERED} to be a dictionary of {', '.join(_FIELDS)}, as gpucc prints it")


def is_flat(device: Op) -> bool:
    """Returns whether `flatten` has run on the module. The first release printed no record, only the parameters."""
    arg_attrs = (attrs for function in device.body.ops for attrs in function.props.get("arg_attrs", ()))
    return LOWERED in device.attrs or any(PARAM in attrs for attrs in arg_attrs)
