"""Algorithms on a region's control-flow graph. None of them recurses along its edges."""

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import pairwise

from gpucc.ir.nodes import Block, Op, Region, Value
from gpucc.support.typing import TypeVar

Node = TypeVar("Node")


def successor_operands(op: Op) -> list[Sequence[Value]]:
    """Returns the values that a branch passes to each of its successors."""
    if op.name in ("cf.br", "llvm.br"):
        return [op.operands]
    if op.name in ("cf.cond_br", "llvm.cond_br"):
        return [op.group("trueDestOperands"), op.group("falseDestOperands")]
    groups, cases, start = [op.group("defaultOperands")], op.group("caseOperands"), 0
    for size in op.props["case_operand_segments"]:
        groups.append(cases[start : start + size])
        start += size
    return groups


def _search(entry: Block) -> tuple[dict[Block, Block], list[Block]]:
    """Searches depth first. Returns each block's parent in the search tree, in preorder, and the reverse postorder."""
    order: list[Block] = []
    reached_from = {entry: entry}
    stack = [(entry, list(entry.terminator.successors))]
    while stack:
        block, pending = stack[-1]
        if not pending:
            order.append(block)
            stack.pop()
        elif (successor := pending.pop()) not in reached_from:
            reached_from[successor] = block
            stack.append((successor, list(successor.terminator.successors)))
    return reached_from, order[::-1]


def reverse_postorder(region: Region) -> list[Block]:
    """Returns the reachable blocks, ordered so that each comes after all its dominators."""
    return list(region) if len(region) < 2 else _search(region[0])[1]


def may_repeat(region: Region) -> list[Block]:
    """Returns the blocks that a back edge spans in reverse postorder. They include every block that is in a loop."""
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
    """Returns the children of each reachable block, found by Lengauer and Tarjan's algorithm with path compression."""
    if len(region) < 2:
        return {block: [] for block in region}
    reached_from, order = _search(region[0])
    blocks, before = list(reached_from), predecessors(order)
    number = {block: i for i, block in enumerate(blocks)}
    ancestor = [number[block] for block in reached_from.values()]
    semi, best, dominator = list(range(len(blocks))), list(range(len(blocks))), [0] * len(blocks)
    waiting: list[list[int]] = [[] for _ in blocks]

    def lowest(v: int, done: int) -> int:
        """Returns the block with the least semidominator, among the blocks after `done` on the tree path to `v`."""
        path = [v]
        while ancestor[path[-1]] > done:
            path.append(ancestor[path[-1]])
        for above, below in pairwise(reversed(path)):
            best[below], ancestor[below] = min(best[below], best[above], key=semi.__getitem__), ancestor[above]
        return best[v]

    for w in reversed(range(len(blocks))):
        for v in waiting[w]:
            u = lowest(v, w)
            dominator[v] = u if semi[u] < w else w
        if w:
            semi[w] = min(semi[lowest(number[block], w)] for block in before[blocks[w]])
            waiting[semi[w]].append(w)
    for w in range(1, len(blocks)):
        if dominator[w] != semi[w]:
            dominator[w] = dominator[dominator[w]]
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order[1:]:
        children[blocks[dominator[number[block]]]].append(block)
    return children


def components(starts: Sequence[Block], within: Container[Block]) -> list[list[Block]]:
    """Returns the strongly connected components that `starts` reach by edges into `within`, in topological order."""
    return strong_components(starts, lambda block: [to for to in block.terminator.successors if to in within])


def strong_components(starts: Sequence[Node], successors: Callable[[Node], Iterable[Node]]) -> list[list[Node]]:
    """The same for any graph.

    This is Gabow's method: `opened` holds where on `path` each unfinished component begins.
    """
    found: list[list[Node]] = []
    path: list[Node] = []
    opened: list[int] = []
    position: dict[Node, int | None] = {}  # a node's position in `opened`, or None once its component is complete
    stack = [(-1, list(starts))]
    while stack:
        at, pending = stack[-1]
        if not pending:
            stack.pop()
            if opened and opened[-1] == at:
                found.append(path[opened.pop() :])
                position.update(dict.fromkeys(found[-1]))
                del path[at:]
        elif (block := pending.pop()) not in position:
            position[block] = len(path)
            opened.append(len(path))
            stack.append((len(path), list(successors(block))))
            path.append(block)
        elif (earlier := position[block]) is not None:
            while opened[-1] > earlier:
                opened.pop()
    return found[::-1]
