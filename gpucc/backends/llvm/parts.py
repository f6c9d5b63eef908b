"""Splits a large module into parts that LLVM compiles at once. They follow from the text alone, and not from -j."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

Part = list[str]  # definitions
Result = TypeVar("Result")

PART_SIZE = 50_000  # characters, which take LLVM a few times as long as a new child takes to load
_MOST_PARTS = 16
_SYMBOL = r'@(?!llvm\.)(?:"[^"]*"|[\w.$-]+)'


def split(definitions: Mapping[str, str], kernels: Collection[str], shared: Collection[str]) -> list[Part]:
    """Takes each symbol's text. Only kernels that name nothing but shared memory of their own leave the first part."""
    total = sum(map(len, definitions.values()))
    if total < 2 * PART_SIZE:
        return [list(definitions.values())]
    named = {symbol: dict.fromkeys(re.findall(_SYMBOL, text)) for symbol, text in definitions.items()}
    users = Counter(other for symbol, others in named.items() for other in others if other != symbol)
    alone = [k for k in kernels if all(other == k or (other in shared and users[other] == 1) for other in named[k])]
    moved = {symbol for kernel in alone for symbol in named[kernel]}
    parts = [[text for symbol, text in definitions.items() if symbol not in moved]]
    size, most = sum(map(len, parts[0])), max(PART_SIZE, total // _MOST_PARTS)
    for kernel in alone:
        if size >= most:
            parts.append([])
            size = 0
        parts[-1] += (definitions[symbol] for symbol in named[kernel])
        size += len(definitions[kernel])
    return parts


def at_once(work: Callable[[Part], Result], parts: Sequence[Part], jobs: int) -> list[Result]:
    if jobs == 1:
        return list(map(work, parts))
    from concurrent.futures import ThreadPoolExecutor

    threads = ThreadPoolExecutor(jobs)
    try:
        return list(threads.map(work, parts))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # a signal must not wait for LLVM
