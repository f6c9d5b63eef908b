"""Imports gpucc's own modules by a shorter way than Python's, which saves about a tenth of a small compilation.

Python asks each of its finders about a module, lists the package's folder, and tries every kind of file. gpucc's
modules are all source files, so one `stat` and one read are enough if their bytecode is current. Any other case is left
to Python.
"""

import _imp
import marshal
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source
from types import CodeType

_HEADER_BYTES = 16
_CACHED = os.path.basename(cache_from_source(__file__)).partition(".")[2]  # such as "cpython-311.pyc"


class _Loader(SourceFileLoader):
    code: CodeType

    def get_code(self, fullname: str) -> CodeType:
        return self.code


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith("gpucc.")):
            return None
        folder, stem = path[0], name.rpartition(".")[2]
        if is_package := os.access(f"{folder}/{stem}/", os.F_OK):
            folder, stem = f"{folder}/{stem}", "__init__"
        source, cached = f"{folder}/{stem}.py", f"{folder}/__pycache__/{stem}.{_CACHED}"
        try:
            header = _header(os.stat(source))
            with open(cached, "rb", buffering=0) as file:
                data = file.read()
        except OSError:
            return None
        if not data.startswith(header):
            return None
        loader = _Loader(name, source)
        loader.code = marshal.loads(data[_HEADER_BYTES:])
        # The package may have been moved since its bytecode was written.
        _imp._fix_co_filename(loader.code, source)  # type: ignore[attr-defined]
        spec = ModuleSpec(name, loader, origin=source)
        spec.has_location, spec.cached, spec.submodule_search_locations = True, cached, [folder] if is_package else None
        return spec


def _header(source: os.stat_result) -> bytes:
    """Returns how the source's bytecode begins: with no flags, and with the source's time and size (PEP 552)."""
    words = 0, int(source.st_mtime), source.st_size
    return MAGIC_NUMBER + b"".join([(word & 0xFFFFFFFF).to_bytes(4, "little") for word in words])


def install() -> None:
    if not sys.pycache_prefix:
        sys.meta_path.insert(0, _Finder())
