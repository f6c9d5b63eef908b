"""The graph of a region's blocks. Nothing here recurses along its edges."""

from collections.abc import Sequence

from gpucc.ir.nodes import Block, Op, Region, Value


def successor_operands(op: Op) -> list[Sequence[Value]]:
    """What a branch passes to each of its successors."""
    if op.name == "cf.br":
        return [op.operands]
    if op.name == "cf.cond_br":
        return [op.group("trueDestOperands"), op.group("falseDestOperands")]
    groups, cases, start = [op.group("defaultOperands")], op.group("caseOperands"), 0
    for size in op.props["case_operand_segments"]:
        groups.append(cases[start : start + size])
        start += size
    return groups


def reverse_postorder(region: Region) -> list[Block]:
    """The reachable blocks, each after all that dominate it."""
    if len(region) < 2:
        return list(region)
    order: list[Block] = []
    seen = {region[0]}
    stack = [(region[0], list(region[0].terminator.successors))]
    while stack:
        block, pending = stack[-1]
        if not pending:
            order.append(block)
            stack.pop()
        elif (successor := pending.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, list(successor.terminator.successors)))
    return order[::-1]


def may_repeat(region: Region) -> list[Block]:
    """The blocks that lie, in reverse postorder, between the ends of a backward branch. Among them are all in loops."""
    order = reverse_postorder(region)
    number = {block: i for i, block in enumerate(order)}
    found, earliest = [], len(order)
    for block in reversed(order):
        earliest = min([earliest, *(number[successor] for successor in block.terminator.successors)])
        if earliest <= number[block]:
            found.append(block)
    return found


def predecessors(blocks: Sequence[Block]) -> dict[Block, list[Block]]:
    found: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.terminator.successors:
            found[successor].append(block)
    return found


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """The children of each reachable block, by the iteration of Cooper, Harvey and Kennedy."""
    order = reverse_postorder(region)
    number = {block: i for i, block in enumerate(order)}
    before = predecessors(order)
    parent = {0: 0}

    def meet(a: int, b: int) -> int:
        while a != b:
            a, b = (parent[a], b) if a > b else (a, parent[b])
        return a

    changed = True
    while changed:
        changed = False
        for i, block in enumerate(order[1:], 1):
            first, *rest = (number[p] for p in reversed(before[block]) if number[p] in parent)
            for other in rest:
                first = meet(first, other)
            changed |= parent.get(i) != first
            parent[i] = first
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for i, block in enumerate(order[1:], 1):
        children[order[parent[i]]].append(block)
    return children
