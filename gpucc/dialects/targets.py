"""What the attributes of `nvvm` and `rocdl` have in common."""

from gpucc.frontend.attribute_parser import AttributeParser
from gpucc.frontend.table import Grammar
from gpucc.ir.nodes import Op
from gpucc.names import did_you_mean


def target_grammar(*more_strings: str) -> Grammar:
    """Parses an optional `<key = value, ...>`."""
    strings = "triple", "chip", "features", *more_strings
    keys = "O", "flags", "link", "verifyTarget", *strings

    def parse(p: AttributeParser) -> None:
        seen = set()

        def entry() -> None:
            start, key = p.start, p.word("an option of the target")
            if key not in keys or key in seen:
                raise p.error(
                    f"'{key}' is given twice" if key in seen else f"a target has no '{key}'{did_you_mean(key, keys)}",
                    start,
                )
            seen.add(key)
            p.expect("=")
            start, value = p.start, p.integer() if key == "O" else p.string() if key in strings else p.attribute()
            if key == "O" and value not in range(4):
                raise p.error("expected a level of optimisation from 0 to 3", start)
            if key in ("triple", "chip") and not value:
                raise p.error(f"the {key} cannot be empty", start)
            if key == "abi" and value not in ("400", "500", "600"):
                raise p.error('expected an ABI version of "400", "500" or "600"', start)
            if key == "link" and not (isinstance(value, list) and all(isinstance(file, str) for file in value)):
                raise p.error("expected an array of file names", start)

        if p.token:
            p.enclosed("<", entry)

    return parse


def refuse_kernel_mark(op: Op, name: str) -> None:
    raise op.error(
        f"cannot have the attribute {name}, which is for an llvm.func: a kernel is a gpu.func marked 'kernel'"
    )
