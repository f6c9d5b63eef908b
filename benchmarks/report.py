"""Prints tables and targets as Markdown that also reads well in a terminal."""


def table(title: str, header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n### {title}\n")
    for row in header, ["-" * width for width in widths], *rows:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
    print()


def verdict(claim: str, is_met: bool) -> bool:
    print(f"- {claim}: {'met' if is_met else 'MISSED'}")
    return is_met


def at_most(what: str, value: float, most: float) -> bool:
    return verdict(f"{what}: {value:.2f}, at most {most}", value <= most)


def at_least(what: str, value: float, least: float) -> bool:
    return verdict(f"{what}: {value:.2f}, at least {least}", value >= least)


def each_at_most(what: str, values: dict[str, float], most: float) -> bool:
    """Names every kernel that is over, or else the nearest."""
    shown = [name for name, value in values.items() if value > most] or [max(values, key=values.get)]
    figures = ", ".join(f"{name} {values[name]:.2f}" for name in shown)
    return verdict(f"{what}, at worst: {figures}; at most {most}", max(values.values()) <= most)
