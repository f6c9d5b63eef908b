"""The `vector` dialect."""

from gpucc.dialects.vector import computing, masks, memory, shapes
from gpucc.dialects.vector.kinds import ITERATOR, KIND, PUNCTUATION

OPS = [*shapes.OPS, *computing.OPS, *memory.OPS, *masks.OPS]
GRAMMARS = {
    "#kind": KIND.parse_angled,
    "#iterator_type": ITERATOR.parse_angled,
    "#punctuation": PUNCTUATION.parse_angled,
}
