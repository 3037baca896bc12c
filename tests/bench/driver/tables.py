"""Markdown tables, padded so that they also read well in a terminal."""

from collections.abc import Mapping

from .results import Line

_VERDICTS = {True: "met", False: "**missed**", None: ""}


def number(value: float) -> str:
    """Three significant digits, or all that come before the point."""
    if abs(value) >= 99.95 or value == 0:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 9.995 else f"{value:.2f}"


def table(rows: Mapping[str, list[Line]]) -> str:
    lines = [line for lines in rows.values() for line in lines]
    columns = list(dict.fromkeys(column for line in lines for column in line["values"]))
    cells = [["Row", "Figure", "Unit", *columns, "Ratio", "Target", ""]]
    for name, row in rows.items():
        for line in row:
            values, ratio = line["values"], line["ratio"]
            cells.append(
                [f"`{name}`" if line is row[0] else "", line["title"], line["unit"]]
                + [number(values[column]) if column in values else "" for column in columns]
                + ["" if ratio is None else number(ratio), line["target"], _VERDICTS[line["met"]]]
            )
    numeric = range(3, 4 + len(columns))
    widths = [max(3, *map(len, column)) for column in zip(*cells)]
    rule = ["-" * (width - 1) + (":" if i in numeric else "-") for i, width in enumerate(widths)]
    cells.insert(1, rule)

    def pad(i: int, cell: str) -> str:
        return cell.rjust(widths[i]) if i in numeric else cell.ljust(widths[i])

    return "\n".join(
        "| " + " | ".join(pad(i, cell) for i, cell in enumerate(row)) + " |" for row in cells
    )
