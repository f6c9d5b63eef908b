"""Parses types and attributes, which can nest in each other, and their aliases."""

import re

from gpucc.frontend import affine_syntax, literals
from gpucc.frontend.lexer import Lexer
from gpucc.frontend.table import Table
from gpucc.ir.affine import AffineMap, identity_map
from gpucc.ir.attributes import UNIT, Attribute, DenseArray, Element, Number, Opaque, SymbolRef, attribute_text
from gpucc.ir.types import (
    F64,
    FLOAT_BITS,
    I1,
    I64,
    INDEX,
    SCALARS,
    BaseMemRefType,
    ComplexType,
    Extent,
    FloatType,
    FunctionType,
    IntegerType,
    MemorySpace,
    MemRefType,
    OpaqueType,
    Shape,
    Strided,
    TensorType,
    Type,
    UnrankedMemRefType,
    VectorType,
    join_types,
    product,
)
from gpucc.support import limits
from gpucc.support.diagnostics import Report, Source
from gpucc.support.names import did_you_mean
from gpucc.support.typing import NamedTuple

_DIMENSION = re.compile(r"(?:(\d+)|(\?)|\[\s*(\d+)\s*\])\s*x", re.ASCII)
_SHAPED = re.compile(r"\w+<(?:[^<>\"/]++|<[^<>\"/]*+>)*+>")  # matches nearly every memref or vector type whole
_DIALECT_NAME = re.compile(r"[#!](\w+)([.<])\s*([\w.]*)")
_CHARACTERS_PER_NODE = 32
_MAX_INTEGER_BITS = (1 << 24) - 1  # MLIR's own limit


class _Alias(NamedTuple):
    value: Attribute
    depth: int
    size: int  # the number of nodes in the alias's own text
    expansion: int  # the number of nodes that the aliases it uses expand to, counting every use


class AttributeParser(Lexer):
    def __init__(self, source: Source, start: int, stop: int, table: Table, warn: Report) -> None:
        super().__init__(source, start, stop, warn)
        self.table = table
        self._aliases: dict[str, _Alias] = {}
        self._deferred: dict[str, int] = {}  # the offset of each alias that has not been parsed yet
        # Count the nodes that aliases expand to, in the alias that is being defined and in the rest of the file.
        self._expanded = self._total = 0
        self._is_defining = False
        # A cache, keyed by the type's text in this input.
        self._types: dict[str, Type] = {type.text: type for type in SCALARS}

    # Aliases

    def defer_alias(self, name: str, offset: int, value_offset: int) -> None:
        """Records an alias without parsing it. A location alias is parsed only if an attribute uses it."""
        if name in self._aliases or name in self._deferred or "." in name:
            problem = "has a '.', which only dialects' names may" if "." in name else "is defined twice"
            raise self.error(f"the alias '{name}' {problem}", offset)
        self._deferred[name] = value_offset

    def define_alias(self, name: str, offset: int) -> None:
        """Parses what follows `#name =` or `!name =`."""
        self.defer_alias(name, offset, self.start)
        self._parse_alias(name)

    def define_alias_from(self, name: str, other: "AttributeParser") -> None:
        """Defines the alias as the whole of another parser's text, which may use the aliases defined here so far."""
        other._aliases = self._aliases
        other.define_alias(name, 0)
        if other.token:
            raise other.expected("the end of the value", at_token=True)

    def _parse_alias(self, name: str) -> None:
        outer, start = (self._expanded, self._is_defining, self.deepest), self._deferred.pop(name)
        self._expanded, self._is_defining, self.deepest = 0, True, self.depth
        self.seek(start)
        value = self.type() if name[0] == "!" else self.attribute()
        size = 1 + (self.previous_end - start) // _CHARACTERS_PER_NODE
        self._aliases[name] = _Alias(value, self.deepest - self.depth, size, self._expanded)
        self._expanded, self._is_defining, self.deepest = outer

    def _is_alias(self, name: str) -> bool:
        return name in self._aliases or name in self._deferred

    def _expand(self, name: str) -> Attribute:
        if name in self._deferred:
            resume = self.previous_end
            self._parse_alias(name)
            self.seek(resume)
        alias = self._aliases[name]
        self.descend(alias.depth)
        self.depth -= alias.depth
        if self._is_defining:
            self._expanded += alias.size + alias.expansion
        else:
            self._total += alias.expansion
        # The limit grows with the file, so that a long file may use its aliases more often.
        if self._expanded > limits.EXPANSION or self._total > max(limits.EXPANSION, len(self.text)):
            raise self.error(f"with '{name}', aliases expand to more than {limits.EXPANSION:,} nodes")
        return alias.value

    def _alias_or_text(self) -> Attribute:
        """Parses `#name` or `!name`, and returns an alias's value, or a dialect's attribute or type."""
        start, has_body = self.start, self.text.startswith("<", self.end)
        if "." not in self.token and not has_body:
            if not self._is_alias(self.token):
                raise self.error(f"the alias '{self.token}' is not defined{did_you_mean(self.token, self._aliases)}")
            value = self._expand(self.token)
            self.advance()
            return value
        text = self.advance() + (self._raw() if has_body else "")
        if isinstance(known := self._check_known(start), Type):
            return known
        return OpaqueType(text) if text[0] == "!" else Opaque(text, self.type() if self.accept(":") else None)

    def _check_known(self, start: int) -> object:
        """Parses the text that was just consumed again, with its own grammar, if it is a dialect's known attribute or
        type.
        """
        sigil, end = self.text[start], self.previous_end
        head = _DIALECT_NAME.match(self.text, start, end)
        grammars = self.table.grammars(head[1]) if head else None
        if not head or grammars is None:
            return None
        name, what = sigil + head[3], "attribute" if sigil == "#" else "type"
        if name not in grammars:
            if "" in grammars:  # gpucc knows only part of this dialect
                return None
            hint = did_you_mean(head[3], (known[1:] for known in grammars if known[0] == sigil))
            raise self.error(f"the dialect '{head[1]}' has no {what} '{head[3]}'{hint}", start)
        stop, self.stop = self.stop, end - (head[2] == "<")
        self.seek(head.end())
        known = grammars[name](self)
        if self.token:
            raise self.expected(f"the end of the {what}")
        self.stop = stop
        self.seek(end)
        return known

    def _raw(self) -> str:
        """Returns bracketed text verbatim, except that aliases are expanded, because the printer writes no aliases."""

        def replace(match: re.Match[str]) -> str:
            return attribute_text(self._expand(match[0])) if self._is_alias(match[0]) else match[0]

        return re.sub(r'"(?:[^"\\]|\\.)*"|[#!][\w$.\-]++(?!<)', replace, self.balanced())

    # Types

    def type(self) -> Type:
        if known := self._types.get(self.token):
            self.advance()
            return known
        warnings, shaped = self.warnings, _SHAPED.match(self.text, self.start, self.stop)
        if shaped and (known := self._types.get(shaped[0])):
            self.seek(shaped.end())
            return known
        self.descend()
        type = self._new_type()
        self.depth -= 1
        is_plain = isinstance(type, BaseMemRefType | VectorType) and self.warnings == warnings
        if shaped and shaped.end() == self.previous_end and is_plain:
            self._types[shaped[0]] = type
        return type

    def type_without_name(self, name: str) -> Type:
        """Parses only the `<...>` of a dialect's type, where the op's syntax says which type it is."""
        dialect, _, mnemonic = name[1:].partition(".")
        type = (self.table.grammars(dialect) or {})["!" + mnemonic](self)
        assert isinstance(type, Type)
        return type

    def types(self) -> list[Type]:
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        return self.enclosed("(", self.type) if self.token == "(" else [self.type()]

    def arrow_types(self) -> list[Type]:
        """Parses an optional `-> types`."""
        return self.result_types() if self.accept("->") else []

    def function_type(self) -> FunctionType:
        start, type = self.start, self.type()
        if not isinstance(type, FunctionType):
            raise self.error(f"expected a function type such as (i32) -> f32, but found {type}", start)
        return type

    def _new_type(self, what: str = "a type") -> Type:
        token = self.token
        if token == "(":
            inputs = self.enclosed("(", self.type)
            self.expect("->")
            return FunctionType(tuple(inputs), tuple(self.result_types()))
        if token[:1] == "!" and len(token) > 1:
            named = self._alias_or_text()
            assert isinstance(named, Type)
            return named
        if token in ("memref", "vector", "tensor"):
            return self._shaped_type()
        if token == "complex":
            self.expect(token, "<")
            start, type = self.start, ComplexType(self.type())
            if not type.part.bits:
                raise self.error(
                    f"a complex number needs parts that are integers or floats, but found {type.part}", start
                )
            self.expect(">")
            return type
        if token == "tuple":
            return OpaqueType(f"{self.advance()}<{join_types(self.enclosed('<', self.type))}>")
        if token == "none" or token in FLOAT_BITS:
            return (OpaqueType if token == "none" else FloatType)(self.advance())
        if not (match := re.fullmatch(r"([su]?)i(\d+)", token)):
            raise self.expected(what)
        if len(match[2]) > 8 or int(match[2]) > _MAX_INTEGER_BITS:
            raise self.error(f"an integer type can have at most {_MAX_INTEGER_BITS} bits")
        self.advance()
        return IntegerType(int(match[2]), match[1])

    def _shaped_type(self) -> Type:
        start, kind = self.start, self.advance()
        self.expect("<")
        shape, scalable = self.shape(kind)
        element_start, element = self.start, self.type()
        is_scalar = element.bits > 0 or element is INDEX or element.text[0] == "!"
        is_compound = isinstance(element, VectorType | BaseMemRefType | ComplexType)
        if not is_scalar and (kind == "vector" or not is_compound):
            raise self.error(f"a {kind} cannot hold {element}", element_start)
        options = self.separated(self._option) if kind != "vector" and self.accept(",") else []
        self.expect(">")
        if kind == "tensor":
            return TensorType(shape, element, ", ".join(map(attribute_text, options)))
        if kind == "memref":
            return self._memref_type(shape, element, options, start)
        if shape is None or not all(shape):
            raise self.error("a vector's sizes must be constants above zero", start)
        return VectorType(tuple(size for size in shape if size), element, scalable)

    def _option(self) -> Attribute:
        """Parses an item that follows the element type of a memref or a tensor."""
        if self.token != "offset":
            return self.attribute()
        start = self.start
        self.expect("offset", ":")
        offset = self._extent()
        self.expect(",", "strides", ":")
        layout = Strided(tuple(self.enclosed("[", self._extent)), offset)
        self.outdated("'offset: ..., strides: [...]'", f"'{layout}'", start)
        return layout

    def shape(self, kind: str) -> tuple[Shape | None, frozenset[int]]:
        """Parses a shape from the raw text, since the lexer would split `0x4xf32` into the tokens `0x4` and `xf32`."""
        if self.accept("*"):
            if not self.token.startswith("x"):
                raise self.expected("'x'")
            self.seek(self.start + 1)
            return None, frozenset()
        sizes: list[Extent] = []
        scalable = set()
        while match := _DIMENSION.match(self.text, self.start, self.stop):
            digits = match[1] or match[3]
            if match[3] and kind != "vector":
                raise self.error("only a vector can have a scalable size")
            if digits and (len(digits) > 19 or int(digits) >= 1 << 63):
                raise self.error("this size does not fit in 64 bits")
            if match[3]:
                scalable.add(len(sizes))
            sizes.append(int(digits) if digits else None)
            self.seek(match.end())
        return tuple(sizes), frozenset(scalable)

    def _memref_type(self, shape: Shape | None, element: Type, options: list[Attribute], start: int) -> Type:
        layout: Strided | AffineMap | None = None
        if options and isinstance(options[0], Strided | AffineMap):
            layout, options = options[0], options[1:]
        if len(options) > 1 or (options and not isinstance(options[0], Number | Opaque | str | dict)):
            raise self.error("a memref's element type can be followed only by a layout, then a memory space", start)
        spelling = attribute_text(options[0]).removesuffix(" : i64") if options else ""
        is_zero = spelling.partition(" ")[0] == "0"
        space = MemorySpace("" if is_zero else re.sub(r"(?<=<)\s+|\s+(?=>)", "", spelling))
        if shape is None:
            if layout:
                raise self.error("an unranked memref cannot have a layout", start)
            return UnrankedMemRefType(element, space)
        if layout and len(shape) != (len(layout.strides) if isinstance(layout, Strided) else layout.dims):
            raise self.error(f"the layout {layout} does not suit a memref of rank {len(shape)}", start)
        is_identity = isinstance(layout, AffineMap) and layout.results == identity_map(len(shape)).results
        return MemRefType(shape, element, None if is_identity else layout, space)

    # Attributes

    def attribute(self) -> Attribute:
        self.descend()
        attribute = self._attribute()
        self.depth -= 1
        return attribute

    def _attribute(self) -> Attribute:
        if self.at_number():
            start, text = self.start, self.number()
            type = self.type() if self.accept(":") else F64 if "." in text else I64
            return Number(literals.element(self, text, type, start), type)
        if self.at_string():
            token, text = self.token, self.string()
            return Opaque(token, self.type()) if self.accept(":") else text
        if self.token[:1] == "#" and len(self.token) > 1:
            return self._alias_or_text()
        if self.token[:1] == "@":
            return self.symbol_ref()
        match self.token:
            case "[":
                return self.enclosed("[", self.attribute)
            case "{":
                return self.dictionary()
            case "true" | "false":
                return Number(int(self.advance() == "true"), I1)
            case "unit":
                self.advance()
                return UNIT
            case "affine_map" | "affine_set":
                return (affine_syntax.parse_map if self.advance() == "affine_map" else affine_syntax.parse_set)(self)
            case "strided":
                return self._strided()
            case "array":
                return self._dense_array()
            case "dense" | "dense_resource" | "sparse":
                return self.elements()
            case "loc":
                return Opaque(self.advance() + self._raw())
            case "distinct":
                return Opaque(self.advance() + self._raw() + self._raw())
        return self.type() if self.token in self._types else self._new_type("an attribute")

    def symbol_ref(self) -> SymbolRef:
        path = [self.symbol()]
        while self.accept("::"):
            path.append(self.symbol())
        return SymbolRef(tuple(path))

    def dictionary(self) -> dict[str, Attribute]:
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            start = self.start
            name = self.string() if self.at_string() else self.word("an attribute's name")
            if name in entries or not name:
                raise self.error(f"the attribute '{name}' is given twice" if name else "this name is empty", start)
            entries[name] = self.attribute() if self.accept("=") else UNIT

        self.enclosed("{", entry)
        return entries

    def _extent(self) -> Extent:
        return None if self.accept("?") else self.integer()

    def _strided(self) -> Strided:
        self.expect("strided", "<")
        strides, offset = self.enclosed("[", self._extent), None
        if has_offset := self.accept(","):
            self.expect("offset", ":")
            offset = self._extent()
        self.expect(">")
        return Strided(tuple(strides), offset if has_offset else 0)

    def _dense_array(self) -> DenseArray:
        self.expect("array", "<")
        start, type = self.start, self.type()
        if not type.bits or (type.bits % 8 and type is not I1):
            raise self.error(f"an array needs integers or floats of whole bytes, or i1, but found {type}", start)

        def element() -> Element:
            if type is I1 and self.token not in ("true", "false"):
                raise self.expected("'true' or 'false'", at_token=True)
            return literals.parse_element(self, type)

        values = self.separated(element) if self.accept(":") else []
        self.expect(">")
        return DenseArray(type, tuple(values))

    def elements(self, type: Type | None = None) -> Attribute:
        """Parses `dense<...>` or a similar attribute, followed by its type unless `type` is given."""
        start, keyword = self.start, self.word("'dense'")
        body_start, body = self.start, self.balanced()
        if type is None:
            self.expect(":")
            type = self.type()
        if not isinstance(type, TensorType | VectorType) or type.shape is None or product(type.shape) is None:
            raise self.error(f"'{keyword}' needs a vector or tensor type of static shape, but found {type}", start)
        part = type.element.part if isinstance(type.element, ComplexType) else type.element
        is_packed = part is I1 and '"' in body
        if keyword != "dense" or is_packed or not (part.bits or part is INDEX):
            return Opaque(keyword + body, type)
        resume = self.previous_end
        self.seek(body_start)
        dense = literals.parse_dense(self, type)
        self.seek(resume)
        return dense
