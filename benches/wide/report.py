"""The figures of a run, as tables and as a plot."""

import json
import math
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path

from peers import OURS, Figures


@dataclass
class Case:
    # Nanoseconds, by contender.
    figures: Figures = field(default_factory=dict)
    resolution: float = 0
    # The distance between the cores, if it was measured again.
    repeated: str = ""

    @property
    def best_peer(self) -> str | None:
        return min((name for name in self.figures if name != OURS), key=self.figures.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        """The best peer's time over Rampion's: 0 if Rampion gave none, and nothing if no peer did."""
        return self.figures[self.best_peer] / self.figures.get(OURS, math.inf) if self.best_peer else None

    def loses(self, bar: float) -> bool:
        """Whether it is below the bar by more than rounding could explain."""
        peer = self.best_peer
        return peer is not None and self.figures[peer] + self.resolution < bar * self.figures.get(OURS, math.inf)


@dataclass
class Results:
    # By FAMILY/SETTING/CASE.
    cases: dict[str, Case] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    # Cases for which there was no time.
    skipped: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        return Results({title: Case(**case) for title, case in saved["cases"].items()}, saved["faults"], saved["skipped"])

    def groups(self) -> dict[str, list[float]]:
        """The sorted ratios of each family in each setting, where Rampion and a peer both gave a figure."""
        found = defaultdict(list)
        for title, case in sorted(self.cases.items()):
            if case.ratio:
                found[title.rpartition("/")[0]].append(case.ratio)
        return {group: sorted(ratios) for group, ratios in found.items()}


def tables(results: Results, bar: float, rows: int) -> str:
    compared = sorted((case.ratio, title) for title, case in results.cases.items() if case.ratio is not None)
    lines = [f"{'worst cases':<52}{'best peer':<13}{'its ns':>13}{OURS:>13}{'ratio':>7}  measured"]
    for ratio, title in compared[:rows]:
        case = results.cases[title]
        peer, ours = case.best_peer or "", f"{case.figures[OURS]:,.0f}" if ratio else "none"
        remark = f"again, cores {case.repeated}" if case.repeated else "once"
        remark += ", within rounding" if ratio < bar and not case.loses(bar) else ""
        lines.append(f"{title:<52}{peer:<13}{case.figures[peer]:>13,.0f}{ours:>13}{ratio:>7.2f}  {remark}")

    lines += ["", f"{'family/setting':<32}{'cases':>6}{'worst':>8}{'mean':>8}{'best':>8}{'losses':>8}"]
    losses = [title for title, case in results.cases.items() if case.loses(bar)]
    for group, ratios in sorted(results.groups().items(), key=lambda item: item[1][0]):
        lost = sum(title.startswith(f"{group}/") for title in losses)
        mean = statistics.geometric_mean(ratios)
        lines.append(f"{group:<32}{len(ratios):>6}{ratios[0]:>8.2f} {mean:>7.2f} {ratios[-1]:>7.2f}{lost:>8}")

    if results.faults:
        lines += ["", "jobs that failed:", *(f"  {fault}" for fault in dict.fromkeys(results.faults))]
    if results.skipped:
        groups = sorted({title.rpartition("/")[0] for title in results.skipped})
        lines += ["", f"no time for {len(results.skipped)} cases of {', '.join(groups)}"]
    again = sum(bool(results.cases[title].repeated) for title in losses)
    lines += ["", (f"{len(compared)} cases compared, and {len(results.cases) - len(compared)} had no peer's figure. "
                  f"Below {bar}: {again} when measured again, and {len(losses) - again} measured once.")]
    return "\n".join(lines)


def plot(results: Results) -> str:
    """A row for each family and setting, on a logarithmic axis."""
    groups = sorted(results.groups().items(), key=lambda item: -statistics.geometric_mean(item[1]))
    every = [ratio for _, ratios in groups for ratio in ratios] + [0.5, 4]
    low, high = math.floor(math.log2(min(every))), math.ceil(math.log2(max(every)))
    left, right, top, step = 230, 780, 66, 17
    bottom = top + step * len(groups)

    def x(ratio: float) -> str:
        return f"{left + (math.log2(ratio) - low) / (high - low) * (right - left):.1f}"

    def line(x1: str, x2: str, y1: int, y2: int, colour: str, width: int) -> str:
        return f'<line x1="{x1}" x2="{x2}" y1="{y1}" y2="{y2}" stroke="{colour}" stroke-width="{width}"/>'

    def text(at: str, y: int, anchor: str, words: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 810 {bottom + 10}" width="810"'
             ' font-family="sans-serif" font-size="12" fill="#222">'),
             '<rect width="100%" height="100%" fill="white"/>',
             text("10", 18, "start", "The best peer's time over Rampion's. To the right of 1, Rampion is faster."),
             text("10", 34, "start", "Line: all cases. Bar: the middle 80%. Dot: geometric mean. In brackets: how many.")]
    for tick in (2.0**power for power in range(low, high + 1) if power % math.ceil((high - low) / 13) == 0):
        parts.append(line(x(tick), x(tick), top - 8, bottom, "#222" if tick == 1 else "#ddd", 1))
        parts.append(text(x(tick), top - 12, "middle", f"{tick:g}" if tick >= 1 else f"1/{1 / tick:g}"))
    for row, (group, ratios) in enumerate(groups):
        y, tenth = top + step * row + 4, len(ratios) // 10
        parts.append(text(str(left - 10), y + 4, "end", f"{group} ({len(ratios)})"))
        parts.append(line(x(ratios[0]), x(ratios[-1]), y, y, "#5b7fb5", 1))
        parts.append(line(x(ratios[tenth]), x(ratios[-1 - tenth]), y, y, "#a9c1e6", 8))
        parts.append(f'<circle cx="{x(statistics.geometric_mean(ratios))}" cy="{y}" r="4" fill="#1c3f77"/>')
    return "\n".join([*parts, "</svg>", ""])
