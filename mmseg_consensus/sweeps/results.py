"""A sweep's table, as CSV, Markdown and a plot."""

import csv
import io
import re
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from prettytable import PrettyTable

from ..files import write_text
from ..visualization.drawing import plain, save_figure
from ..visualization.spreadsheet import as_text
from .spec import Run, Variant

_NOTE = (
    'mIoU is on val after the last step: the mean and standard deviation over seeds. The '
    'difference is from the first row. Multiply-adds (as executed) and latency are for one '
    "training crop. The paper's mIoU is for the paper's own network, data and schedule."
)


class Cost(NamedTuple):
    """The whole network's, on one training crop."""

    multiply_adds: int
    seconds: float


def _round(value: float | None) -> float | None:
    return None if value is None else round(value, 2)


def _cells(row: dict[str, Any]) -> list[str]:
    def text(column: str, value: Any) -> str:
        if isinstance(value, float):
            return f'{value:+.2f}' if column == 'difference' else f'{value:.2f}'
        return '' if value is None else str(value)

    return [text(*item) for item in row.items()]


def _text_table(rows: list[dict[str, Any]]) -> str:
    table = PrettyTable(list(rows[0]), align='r')
    table.align['variant'] = 'l'
    table.add_rows([_cells(row) for row in rows])
    return table.get_string()


def overview(variants: list[Variant]) -> str:
    return _text_table(
        [
            {
                'variant': v.name,
                'runs': len(v.seeds),
                'parameters (M)': _round(v.parameters / 1e6),
                "paper's mIoU": v.paper,
            }
            for v in variants
        ]
    )


def _csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    for row in rows:
        writer.writerow(row | {'variant': as_text(row['variant'])})
    return '\ufeff' + text.getvalue()  # the mark makes Excel read UTF-8


def _markdown(rows: list[dict[str, Any]]) -> str:
    lines = [list(rows[0]), ['---', *['---:'] * (len(rows[0]) - 1)]]
    for row in rows:
        name = re.sub(r'[\\`*_\[\]<>|&~$]', r'\\\g<0>', ' '.join(row['variant'].split()))
        lines.append(_cells(row | {'variant': name}))
    return ''.join(f'| {" | ".join(line)} |\n' for line in lines) + f'\n{_NOTE}\n'


def _plot(rows: list[dict[str, Any]], scores: list[list[float]], path: Path) -> None:
    figure = Figure((8, 1.5 + 0.4 * len(rows)), layout='constrained')
    axes = figure.subplots()
    marks: dict[str, Any] = {}
    for y, (row, seeds) in enumerate(zip(rows, scores)):
        if seeds:
            marks['mean and standard deviation'] = axes.errorbar(
                row['mIoU'], y, xerr=row['std'], fmt='o', color='C0', capsize=4
            )
            marks['one seed'] = axes.scatter(seeds, [y + 0.2] * len(seeds), 12, 'grey')
        if row["paper's mIoU"] is not None:
            marks["the paper's, in its own setting"] = axes.scatter(
                row["paper's mIoU"], y, 40, 'C1', marker='x'
            )
    axes.set_yticks(range(len(rows)), [plain(row['variant']) for row in rows])
    axes.set(xlabel='mIoU on val (%)', ylim=(len(rows) - 0.4, -0.6))
    axes.grid(axis='x', alpha=0.3)
    figure.legend(marks.values(), marks, loc='outside lower center', ncols=3, frameon=False)
    save_figure(figure, path)


def write_results(
    variants: list[Variant], runs: list[Run], costs: dict[str, Cost], folder: Path
) -> str:
    """Writes the three files, and returns the table as text."""
    scores = [
        [score for run in runs if run.variant == v.name and (score := run.score()) is not None]
        for v in variants
    ]
    means = [statistics.mean(seeds) if seeds else None for seeds in scores]
    rows = [
        {
            'variant': variant.name,
            'runs': len(seeds),
            'failed': len(variant.seeds) - len(seeds),
            'mIoU': _round(mean),
            'std': _round(statistics.stdev(seeds)) if len(seeds) > 1 else None,
            'difference': None if mean is None or means[0] is None else _round(mean - means[0]),
            'parameters (M)': _round(variant.parameters / 1e6),
            'multiply-adds (G)': _round(costs[variant.name].multiply_adds / 1e9),
            'latency (ms)': _round(costs[variant.name].seconds * 1e3),
            "paper's mIoU": variant.paper,
        }
        for variant, seeds, mean in zip(variants, scores, means)
    ]
    write_text(folder / 'results.csv', _csv(rows))
    write_text(folder / 'results.md', _markdown(rows))
    _plot(rows, scores, folder / 'results.png')
    return _text_table(rows)
