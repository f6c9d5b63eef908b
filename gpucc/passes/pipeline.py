"""The way from verified IR to core."""

from collections.abc import Callable

from gpucc.core import Core
from gpucc.ir.nodes import Op
from gpucc.options import Options
from gpucc.passes.buffers import place_buffers
from gpucc.passes.check import check_core
from gpucc.passes.expand import expand
from gpucc.passes.flatten import flatten
from gpucc.passes.gather import gather
from gpucc.passes.inline import inline
from gpucc.passes.lower import lower
from gpucc.passes.outline import outline
from gpucc.passes.roots import resolve_roots
from gpucc.passes.simplify import simplify
from gpucc.passes.symbols import prune
from gpucc.passes.words import pack_words
from gpucc.target import Target

# The passes that take any verified module, and need to know only the width of `index`: those of `gpucc opt -p`.
STANDALONE: dict[str, Callable[[Op, int], Op]] = {
    "outline": outline,
    "lower": lower,
    "inline": inline,
    "simplify": simplify,
}


def to_core(module: Op, target: Target, options: Options) -> Core:
    index_bits = target.index_bits
    module = outline(module, index_bits)
    module = gather(module, target, options.kernels, options.block_size)
    module = lower(module, index_bits)
    module = place_buffers(module, index_bits)
    if not target.pointers:
        module = prune(inline(module, index_bits))
    elif target.dynamic_shared_param:
        module = prune(inline(module, index_bits, only_for="gpu.dynamic_shared_memory"))
    module = flatten(module, target, descriptor_abi=target.descriptor_abi and options.abi == "descriptor")
    if not target.pointers:
        module = resolve_roots(module, index_bits)
    if not target.mixed_views:
        module = pack_words(module, target)
    module = expand(module, target)
    module = prune(simplify(module, index_bits, share=options.level > 0))
    return check_core(module, target)
