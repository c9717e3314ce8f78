"""Markdown on standard output, and progress on standard error."""

import sys
from collections.abc import Iterable, Sequence


def progress(message: str) -> None:
    print(f"… {message}", file=sys.stderr, flush=True)


def print_table(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [heads, ["---"] * len(heads), *rows]
    table = "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)
    print(f"\n### {title}\n\n{table}", flush=True)


def at_least(value: float, target: float, unit: str = "") -> str:
    return _judged(value, unit, f"≥ {target:,g}", value >= target)


def at_most(value: float, target: float, unit: str = "") -> str:
    return _judged(value, unit, f"≤ {target:,g}", value <= target)


def figure(value: float) -> str:
    """Three digits, or all that stand before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _judged(value: float, unit: str, target: str, is_met: bool) -> str:
    return f"{figure(value)}{unit} ({target}: {'met' if is_met else '**missed**'})"


def _cell(value: object) -> str:
    return figure(value) if isinstance(value, float) else str(value)
