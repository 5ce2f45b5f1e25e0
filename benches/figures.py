"""A measured figure beside its baseline, and the way that both are measured."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from statistics import median, quantiles

from toolchain import ROOT

CUFAULT = os.path.abspath(os.environ.get("CUFAULT_BIN") or ROOT / "target" / "bundle" / "cufault")


def interleave(variants: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Measures each variant once a round, so that drift in the machine reaches all alike.

    The order rotates, so that none always follows the same other.
    """
    names = list(variants)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(variants[name]())
    return samples


class Compare(Enum):
    """How a sample is set against the baseline's of the same round."""

    ADDED = "added"
    TIMES = "times"
    TIMES_LESS = "times less"


@dataclass
class Figure:
    """One row of the table. `target` bounds the comparison: from below for TIMES_LESS."""

    name: str
    unit: str
    baseline: Sequence[float]
    measured: Sequence[float]
    compare: Compare
    target: float | None = None

    def comparisons(self) -> list[float]:
        """One for each round."""
        pairs = zip(self.baseline, self.measured)
        if self.compare is Compare.ADDED:
            return [ours - base for base, ours in pairs]
        if self.compare is Compare.TIMES:
            return [ours / base for base, ours in pairs]
        return [base / ours if ours > 0 else float("inf") for base, ours in pairs]

    def cells(self) -> list[str]:
        """The row's text."""
        comparisons = self.comparisons()
        middle = median(comparisons)
        words = f"{self.unit} added" if self.compare is Compare.ADDED else self.compare.value
        result = f"{_short(middle)} {words}"
        if len(comparisons) > 1:
            low, _, high = quantiles(comparisons, method="inclusive")
            result += f" ({_short(low)} to {_short(high)})"
        goal = ""
        if self.target is not None:
            least = self.compare is Compare.TIMES_LESS
            met = middle >= self.target if least else middle <= self.target
            goal = f"{'≥' if least else '≤'} {self.target:g}: {'met' if met else 'MISSED'}"
        medians = [f"{_short(median(side))} {self.unit}" for side in (self.baseline, self.measured)]
        return [self.name, *medians, result, goal]


def _short(value: float) -> str:
    size = abs(value)
    digits = 0 if size >= 100 else 1 if size >= 10 else 3 if 0.9 < size < 1.1 else 2
    return f"{value:,.{digits}f}"


def print_table(figures: Iterable[Figure]) -> None:
    """Prints Markdown, each row as soon as it is measured."""
    print(
        "| Figure | Baseline | Measured | Median (quartiles) | Target |", "|---" * 5 + "|", sep="\n"
    )
    for figure in figures:
        print("|", " | ".join(figure.cells()), "|", flush=True)
