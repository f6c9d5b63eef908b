"""Checks the rules that hold for every op, and calls each op's own check."""

from collections.abc import Sequence

from gpucc.diagnostics import CompileError, counted
from gpucc.ir.attributes import symbol_text
from gpucc.ir.cfg import dominator_tree
from gpucc.ir.nodes import Block, Op, Region, Value, symbol_table
from gpucc.ir.opdef import ANY_NUMBER
from gpucc.names import did_you_mean

MAX_ERRORS = 20


class Scope:
    """What an op's check may ask about its surroundings."""

    def __init__(self) -> None:
        self.ancestors: list[Op] = []  # from the outermost module inwards
        self._tables: dict[Op, dict[str, Op]] = {}

    @property
    def parent(self) -> Op:
        return self.ancestors[-1]

    def inside(self, *names: str) -> bool:
        return any(op.name in names for op in self.ancestors)

    def table(self, module: Op) -> dict[str, Op]:
        if module not in self._tables:
            self._tables[module] = symbol_table(module) if module.regions and module.regions[0] else {}
        return self._tables[module]

    def lookup(self, user: Op, *path: str) -> Op:
        """The op that a symbol names, starting from the nearest module. Raises if there is none."""
        found = next(op for op in reversed(self.ancestors) if op.spec.is_symbol_table)
        for name in path:
            table = self.table(found) if found.spec.is_symbol_table else {}
            if name not in table:
                raise user.error(f"refers to {symbol_text(*path)}, which is not defined{did_you_mean(name, table)}")
            found = table[name]
        return found


class _Verifier:
    def __init__(self) -> None:
        self.errors: list[CompileError] = []
        self._scope = Scope()
        self._visible: set[Value] = set()

    def op(self, op: Op) -> None:
        """After an error, goes on with the next op. The ops inside a faulty one could not trust their parent."""
        try:
            self._check_structure(op)
            if op.spec.check:
                op.spec.check(op, self._scope)
        except CompileError as problem:
            self.errors.append(problem)
            return
        if op.regions:
            self._scope.ancestors.append(op)
            for region in op.regions:
                self._region(op, region)
            self._scope.ancestors.pop()

    def _check_structure(self, op: Op) -> None:
        spec = op.spec
        spec.signature.check(op)
        for what, wanted, found in ("region", spec.regions, op.regions), ("successor", spec.successors, op.successors):
            if wanted != len(found) and wanted != ANY_NUMBER:
                raise op.error(f"needs {counted(wanted, what)}, but has {len(found)}")
        if spec.parents and self._scope.parent.name not in spec.parents:
            raise op.error(f"must be directly inside {' or '.join(spec.parents)}, but is in {self._scope.parent.name}")
        for value in op.operands:
            if value not in self._visible:
                problem = op.error(f"uses %{value.name} where its definition may not have been reached")
                raise problem.note(value.op.loc, f"%{value.name} is defined here") if value.op else problem
        for region in op.regions:
            _check_blocks(op, region)
        if spec.is_symbol_table:
            _check_symbols(op)

    def _region(self, parent: Op, region: Region) -> None:
        if parent.spec.is_symbol_table:
            self._unordered(region, region)
        elif len(region) == 1:
            self._visible.difference_update(self._block(region[0]))
        elif region:
            tree = dominator_tree(region)
            stack: list[Block | list[Value]] = [region[0]]  # a block to enter, or values that go out of scope
            while stack:
                item = stack.pop()
                if isinstance(item, Block):
                    stack += self._block(item), *reversed(tree[item])
                else:
                    self._visible.difference_update(item)
            self._unordered(region, [block for block in region if block not in tree])

    def _unordered(self, region: Region, blocks: Sequence[Block]) -> None:
        """In a module and in unreachable blocks, an op may use any value of the region."""
        defined = [value for block in region for op in block.ops for value in op.results]
        defined += [value for block in region for value in block.args]
        self._visible.update(defined)
        for block in blocks:
            self._block(block)
        self._visible.difference_update(defined)

    def _block(self, block: Block) -> list[Value]:
        """Returns the values that the block defines, which it leaves visible."""
        defined = list(block.args)
        self._visible.update(defined)
        for op in block.ops:
            if len(self.errors) < MAX_ERRORS:
                self.op(op)
            self._visible.update(op.results)
            defined += op.results
        return defined


def _check_blocks(parent: Op, region: Region) -> None:
    spec = parent.spec
    if (spec.terminator and len(region) > 1) or (spec.is_symbol_table and len(region) != 1):
        raise parent.error(f"needs a region of one block, but has one of {len(region)}")
    needs_terminator = not (spec.is_symbol_table or parent.name == "scf.forall.in_parallel")
    for block in region:
        for op in block.ops[:-1]:
            if op.spec.is_terminator:
                raise op.error("ends its block, so no op may follow it")
        if needs_terminator and not block.ops:
            raise parent.error("has an empty block, but every block must end in a terminator")
        if needs_terminator and not block.terminator.spec.is_terminator:
            raise block.terminator.error(f"is the last op of a block in {parent.name}, which needs a terminator")
        if spec.terminator and block.terminator.name != spec.terminator:
            problem = parent.error(f"needs its regions to end in {spec.terminator}")
            raise problem.note(block.terminator.loc, f"this one ends in {block.terminator.name}")
        if block.ops and region[0] in block.terminator.successors:
            raise block.terminator.error("cannot branch to the first block of its region")


def _check_symbols(module: Op) -> None:
    if module.body.args:
        raise module.error("cannot have arguments")
    seen: dict[str, Op] = {}
    for op in module.body.ops:
        if op.symbol and seen.setdefault(op.symbol, op) is not op:
            problem = op.error(f"defines {symbol_text(op.symbol)} a second time")
            raise problem.note(seen[op.symbol].loc, "the first definition is here")


def verify(module: Op) -> None:
    verifier = _Verifier()
    verifier.op(module)
    if verifier.errors:
        raise CompileError([diagnostic for problem in verifier.errors for diagnostic in problem.diagnostics])
