"""Statements that move and combine the elements of vectors."""

from tests.differential.generator.values import I1, Number, listed
from tests.differential.generator.writer import SHAPES

INTEGER_KINDS = "add", "mul", "minsi", "maxsi", "minui", "maxui", "and", "or", "xor"


def some_vector(w):
    found = w.chance(0.7) and w.find(lambda type: isinstance(type, Number) and type.shape and type.count <= 8)
    return found or w.some(Number(w.element(), w.rng.choice(SHAPES)))


def some_mask(w, shape):
    type, kind = I1.shaped(*shape), w.rng.randrange(3)
    if kind == 0:
        return w.op(f"vector.create_mask {listed(w.index(size + 2) for size in shape)} : {type}", type)
    if kind == 1:
        return w.op(f"vector.constant_mask [{listed(w.rng.randint(1, size) for size in shape)}] : {type}", type)
    return w.some(type)


def _exact_element(w):
    return {"bf16": "f32", "f8E4M3FN": "f16", "f8E5M2": "f64"}.get(element := w.element(), element)


def _offer_sum(w, value):
    w.offer(w.without_zero_sign(value) if value.type.is_float else value)


def _position(w, type):
    rank = w.rng.randint(1, len(type.shape))
    place = (w.index(size) if w.chance(0.5) else w.rng.randrange(size) for size in type.shape[:rank])
    return listed(place), type.shaped(*type.shape[rank:])


def extract(w):
    vector = some_vector(w)
    place, part = _position(w, vector.type)
    w.offer(w.op(f"vector.extract {vector}[{place}] : {part} from {vector.type}", part))


def insert(w):
    vector = some_vector(w)
    place, part = _position(w, vector.type)
    w.offer(w.op(f"vector.insert {w.some(part)}, {vector}[{place}] : {part} into {vector.type}", vector.type))


def from_elements(w):
    type = Number(w.element(), w.rng.choice(SHAPES))
    w.offer(w.op(f"vector.from_elements {listed(w.some(type.scalar) for _ in range(type.count))} : {type}", type))


def shuffle(w):
    left = some_vector(w)
    rows, *rest = left.type.shape
    picks = [w.rng.randrange(2 * rows) for _ in range(w.rng.randint(1, 2 if rest else 5))]
    text = f"vector.shuffle {left}, {w.some(left.type)} {picks} : {left.type}, {left.type}"
    w.offer(w.op(text, left.type.shaped(len(picks), *rest)))


def rearrange(w):
    vector = some_vector(w)
    type, shape, kind = vector.type, vector.type.shape, w.rng.randrange(5)
    if kind == 0 and len(shape) > 1:
        order = w.rng.sample(range(len(shape)), len(shape))
        new = type.shaped(*(shape[dim] for dim in order))
        return w.offer(w.op(f"vector.transpose {vector}, {order} : {type} to {new}", new))
    if kind == 1 and type.count <= 4:
        new = type.shaped(*shape[:-1], 2 * shape[-1])
        return w.offer(w.op(f"vector.interleave {vector}, {w.some(type)} : {type} -> {new}", new))
    if kind == 2 and shape[-1] % 2 == 0:
        new = type.shaped(*shape[:-1], shape[-1] // 2)
        return w.offer(*w.ops(f"vector.deinterleave {vector} : {type} -> {new}", [new, new]))
    if kind == 3 and type.count <= 4:
        new = type.shaped(2, *shape)
        return w.offer(w.op(f"vector.broadcast {vector} : {type} to {new}", new))
    new = type.shaped(type.count)
    return w.offer(w.op(f"vector.shape_cast {vector} : {type} to {new}", new))


def strided_slice(w):
    vector = some_vector(w)
    type = vector.type
    sizes = [w.rng.randint(1, size) for size in type.shape]
    offsets = [w.rng.randint(0, whole - size) for whole, size in zip(type.shape, sizes, strict=True)]
    part, where = type.shaped(*sizes), f"offsets = {offsets}, strides = {[1] * len(sizes)}"
    if w.chance(0.5):
        w.offer(w.op(f"vector.extract_strided_slice {vector} {{{where}, sizes = {sizes}}} : {type} to {part}", part))
    else:
        w.offer(w.op(f"vector.insert_strided_slice {w.some(part)}, {vector} {{{where}}} : {part} into {type}", type))


def bitcast(w):
    bits = w.rng.choice([8, 32, 64])
    old, new = (
        Number(f"i{n}", (bits // n,)) for n in w.rng.choices([1, 4, 8] if bits == 8 else [8, 16, 32, bits], k=2)
    )
    w.offer(w.op(f"vector.bitcast {w.some(old)} : {old} to {new}", new))


def reduction(w):
    type = Number(_exact_element(w), w.rng.choice(SHAPES))
    kind = w.rng.choice(["add", "minimumf", "maximumf", "minnumf", "maxnumf"] if type.is_float else INTEGER_KINDS)
    dims = sorted(w.rng.sample(range(len(type.shape)), w.rng.randint(1, len(type.shape))))
    kept = type.shaped(*(size for dim, size in enumerate(type.shape) if dim not in dims))
    vector, start = map(w.exact if kind == "add" else w.some, (type, kept))
    text = f"vector.multi_reduction <{kind}>, {vector}, {start} {dims} : {type} to {kept}"
    if len(type.shape) == 1:
        text = f"vector.reduction <{kind}>, {vector}, {start} : {type} into {kept}"
    if w.chance(0.3):
        mask = some_mask(w, type.shape)
        text = f"vector.mask {mask} {{ {text} }} : {mask.type} -> {kept}"
    _offer_sum(w, w.op(text, kept))


def scan(w):
    type, dim = Number(w.element(False), w.rng.choice([(2, 3), (3, 2)])), w.rng.randrange(2)
    kept = type.shaped(type.shape[1 - dim])
    how = f"{{inclusive = {w.rng.choice(['true', 'false'])}, reduction_dim = {dim}}}"
    text = f"vector.scan <{w.rng.choice(INTEGER_KINDS)}>, {w.some(type)}, {w.some(kept)} {how} : {type}, {kept}"
    w.offer(*w.ops(text, [type, kept]))


def contract(w):
    element, sizes = _exact_element(w), {"i": 2, "j": w.rng.randint(1, 2), "k": w.rng.randint(2, 3)}
    layouts = [w.rng.sample(dims, 2) for dims in ("ik", "kj", "ij")]
    left, right, start = (w.exact(Number(element, tuple(map(sizes.get, layout)))) for layout in layouts)
    maps = listed(f"affine_map<(i, j, k) -> ({listed(layout)})>" for layout in layouts)
    how = f'{{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"]}}'
    text = f"vector.contract {how} {left}, {right}, {start} : {left.type}, {right.type} into {start.type}"
    _offer_sum(w, w.op(text, start.type))


def outer_product(w):
    element = _exact_element(w)
    left, right, start = (w.exact(Number(element, shape)) for shape in ((2,), (3,), (2, 3)))
    _offer_sum(w, w.op(f"vector.outerproduct {left}, {right}, {start} : {left.type}, {right.type}", start.type))


VECTORS = [extract, insert, from_elements, shuffle, rearrange, rearrange, strided_slice, bitcast, reduction, reduction]
VECTORS += [scan, contract, outer_product]
