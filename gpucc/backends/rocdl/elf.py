"""Reads and writes the records of a little-endian 64-bit ELF file."""

import struct

from gpucc.support.typing import NamedTuple

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")  # the offset, the type, the symbol and the addend
DYNAMIC = struct.Struct("<qQ")
NOTE = struct.Struct("<III")  # the size of the name, the size of the content, and the type
NOTE_ALIGNMENT = 4

ET_DYN = 3
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_HASH, SHT_DYNAMIC, SHT_NOTE, SHT_NOBITS = range(1, 9)
SHT_DYNSYM = 11
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR = 1, 2, 4
SHN_UNDEF, SHN_ABS = 0, 0xFFF1
PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_PHDR = 1, 2, 4, 6
PF_X, PF_W, PF_R = 1, 2, 4
DT_NULL, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_RELAENT, DT_STRSZ, DT_SYMENT = 0, *range(4, 12)
STB_LOCAL, STT_SECTION = 0, 3
STV_DEFAULT, STV_PROTECTED = 0, 3


class Header(NamedTuple):
    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_at: int
    sections_at: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_section: int


class Section:
    """An ELF section. `link` refers to another section. `address` and `offset` are set when the file is laid out."""

    def __init__(self, name: bytes, type: int, flags: int = 0, alignment: int = 1, entry_size: int = 0) -> None:
        self.name, self.type, self.flags, self.alignment, self.entry_size = name, type, flags, alignment, entry_size
        self.data = bytearray()
        self.link: Section | None = None
        self.info = self.address = self.offset = self.size = 0


class Symbol(NamedTuple):
    name: bytes
    info: int
    other: int
    section: int  # the section's index in the input object
    value: int
    size: int

    @property
    def is_local(self) -> bool:
        return self.info >> 4 == STB_LOCAL


class File(NamedTuple):
    header: Header
    sections: list[Section]
    symbols: list[Symbol]


class Strings:
    """Builds a string table."""

    def __init__(self, section: Section) -> None:
        self._data = section.data
        self._data += b"\0"

    def add(self, name: bytes) -> int:
        self._data += name + b"\0"
        return len(self._data) - len(name) - 1


def _string(table: bytes | bytearray, offset: int) -> bytes:
    return bytes(table[offset : table.index(0, offset)])


def read(data: bytes) -> File:
    header = Header(*HEADER.unpack_from(data))
    rows = [SECTION.unpack_from(data, header.sections_at + i * SECTION.size) for i in range(header.section_count)]
    names_at = rows[header.names_section][4]
    sections = []
    for name, type, flags, _, offset, size, _, info, alignment, entry_size in rows:
        section = Section(_string(data, names_at + name), type, flags, max(alignment, 1), entry_size)
        section.data += b"" if type == SHT_NOBITS else data[offset : offset + size]
        section.size, section.info = size, info
        sections.append(section)
    table, strings = next(
        (s.data, sections[row[6]].data) for s, row in zip(sections, rows, strict=True) if s.type == SHT_SYMTAB
    )
    return File(header, sections, [Symbol(_string(strings, name), *rest) for name, *rest in SYMBOL.iter_unpack(table)])


def symbol_hash(name: bytes) -> int:
    """Returns the hash that the System V ABI defines for the `.hash` section."""
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value
