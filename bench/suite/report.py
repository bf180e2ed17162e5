"""The results as Markdown tables and a plot."""

import statistics
from pathlib import Path
from typing import Any

COLUMNS = ["GB/s", "cold GB/s", "first batch, s", "CPU s/GB", "memory, GB"]


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 50 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def spread(values: list[float]) -> str:
    median, least, most = (number(of(values)) for of in (statistics.median, min, max))
    return f"{median} ({least}\N{EN DASH}{most})"


def figures(contender: dict[str, Any], column: str = "GB/s") -> list[float]:
    return [each[column] for each in contender["rounds"] if column in each]


def table(rows: list[list[str]]) -> str:
    return "".join(
        f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    )


def tables(results: dict[str, Any]) -> str:
    rows = [["Workload", "Contender", "chunkfeed's lead", *COLUMNS, "Settings"]]
    for workload, contenders in results["workloads"].items():
        ours = statistics.median(figures(contenders["chunkfeed"]))
        for name, contender in contenders.items():
            lead = number(ours / statistics.median(figures(contender))) + "\N{MULTIPLICATION SIGN}"
            row = (
                [workload, f"**{name}**", ""]
                if name == "chunkfeed"
                else ["", name, "" if "chunkfeed" in name else lead]
            )
            for column in COLUMNS:
                values = figures(contender, column)
                row.append(
                    ""
                    if not values
                    else spread(values)
                    if "GB/s" in column
                    else number(statistics.median(values))
                )
            rows.append(
                [
                    *row,
                    ", ".join(f"{k} {v}" for k, v in contender["settings"].items() if k != "rust"),
                ]
            )
    others = [
        ["Scenario", "Figure"],
        *([label, spread(values)] for label, values in results["scenarios"].items()),
    ]
    setting = [
        *results["machine"],
        *(f"{name} {version}" for name, version in results["versions"].items()),
    ]
    return f"{', '.join(setting)}\n\n{table(rows)}\n{table(others)}"


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib import pyplot

    shown = {name: each for name, each in results["workloads"].items() if "-" not in name}
    if not shown:
        return
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    heights = [len(each) for each in shown.values()]
    figure, axes = pyplot.subplots(
        len(shown),
        squeeze=False,
        sharex=True,
        height_ratios=heights,
        figsize=(7, 0.8 + 0.27 * sum(heights)),
        layout="constrained",
    )
    for axis, (workload, contenders) in zip(axes[:, 0], shown.items(), strict=True):
        rates = {
            name: statistics.median(figures(each))
            for name, each in contenders.items()
            if "cached" not in name
        }
        names = sorted(rates, key=rates.__getitem__)
        colours = [
            {"chunkfeed": "#1565c0", "bare loop": "#dddddd"}.get(name, "#999999") for name in names
        ]
        axis.bar_label(
            axis.barh(names, [rates[name] for name in names], color=colours), fmt="%.2f", padding=3
        )
        axis.set_title(workload, loc="left", fontweight="bold", fontsize=9)
        axis.spines[["top", "right"]].set_visible(False)
    axes[-1, 0].set_xlabel("GB/s, shuffled, from the page cache")
    figure.savefig(path, metadata={"Date": None})
    pyplot.close(figure)
