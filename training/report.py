"""A study's results as tables and plots, and as one self-contained HTML page.

The template `report.html` reads the attributes of `Report`, `Table` and `Plot` by name.
"""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from statistics import fmean
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spreadwatch.core.errors import SpreadwatchError

Row = dict[str, Any]
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#777777", "#e69f00")
_PLOT_STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "text.parse_math": False,
}
_PANELS_PER_ROW = 3
_PANEL_WIDTH_INCHES, _PANEL_HEIGHT_INCHES = 3.4, 3.3
_PLOT_DPI = 140
_MAX_REASONS_LENGTH = 500  # characters, in an error message
_MIN_WHOLE_NUMBER_DISPLAY = 20  # a float of at least this magnitude is shown without decimals


class Table(NamedTuple):
    """A table of a report. The keys of `rows` are public: they appear in JSON and CSV output."""

    name: str  # its key in JSON, and the stem of its CSV file
    title: str
    note: str
    rows: list[Row]

    def format_cells(self) -> tuple[list[str], list[list[Any]]]:
        """Return the header and the formatted rows. A spread or interval joins its value's cell."""
        keys = [key for key in self.rows[0] if not key.endswith(("_spread", "_low", "_high"))]
        header = [key.replace("_", " ").replace("auc", "AUC").replace("f1", "F1") for key in keys]
        return header, [[_format_cell(row, key) for key in keys] for row in self.rows]


class Plot(NamedTuple):
    """A figure of a report, with a grid of panels."""

    title: str
    note: str
    panels: Sequence[str]  # their titles
    draw: Callable[[Axes, str], None]  # called with each panel's axes and title

    def render_png(self) -> str:
        """Draw the panels, and return the figure as a base64-encoded PNG."""
        column_count = min(len(self.panels), _PANELS_PER_ROW)
        row_count = -(-len(self.panels) // column_count)
        with matplotlib.rc_context(_PLOT_STYLE):
            figure = Figure(
                (_PANEL_WIDTH_INCHES * _PANELS_PER_ROW, _PANEL_HEIGHT_INCHES * row_count),
                layout="constrained",
            )
            grid = figure.add_gridspec(row_count, _PANELS_PER_ROW)
            for panel_index, panel_title in enumerate(self.panels):
                axes = figure.add_subplot(grid[panel_index], title=panel_title)
                self.draw(axes, panel_title)
            if (legend := axes.get_legend_handles_labels())[0]:
                figure.legend(*legend, loc="outside upper center", ncols=6, frameon=False)
            image = io.BytesIO()
            figure.savefig(image, dpi=_PLOT_DPI)
        return base64.b64encode(image.getvalue()).decode()


@dataclass
class Report:
    """The settings, tables and plots of one study."""

    title: str
    settings: Row
    parts: list[Table | Plot] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by incident name
    provenance: dict[str, str] = field(default_factory=dict)  # its source, version and command

    @property
    def tables(self) -> Iterator[Table]:
        """The tables that have at least one row."""
        return (part for part in self.parts if isinstance(part, Table) and part.rows)

    def make_all_skipped_error(self) -> SpreadwatchError:
        """Return the error to raise when every incident was skipped, with the reasons."""
        reasons = "; ".join(f"{name}: {reason}" for name, reason in self.skipped.items())
        return SpreadwatchError(f"no incident can be measured ({reasons[:_MAX_REASONS_LENGTH]})")

    def to_dict(self) -> Row:
        """Return the provenance, settings, skipped incidents and tables as a JSON-ready dict."""
        tables = {table.name: table.rows for table in self.tables}
        return {**self.provenance, "settings": self.settings, "skipped": self.skipped, **tables}

    def render_html(self) -> str:
        """Render the report as a self-contained HTML page."""
        template = (files(__package__) / "report.html").read_text("utf-8")
        return jinja2.Template(template, autoescape=True).render(report=self)


def prepend_mean_rows(rows: list[Row], key: str) -> list[Row]:
    """Return `rows`, preceded by a row of means over the incidents for each value of `key`."""
    mean_rows = []
    for group_name in dict.fromkeys(row[key] for row in rows):
        group = [row for row in rows if row[key] == group_name]
        mean_row = {name: _compute_mean([row[name] for row in group]) for name in group[0]}
        mean_rows.append(mean_row | {"incident": "mean", key: group_name})
    return mean_rows + rows


def _compute_mean(values: list[Any]) -> float | None:
    """Return the mean of the numbers in `values`, rounded if the first is an int; None if none."""
    numbers = [value for value in values if type(value) in (int, float)]
    if not numbers:
        return None
    return round(fmean(numbers)) if type(numbers[0]) is int else fmean(numbers)


def compute_ratio(numerator: float, denominator: float) -> float | None:
    """Return `numerator` / `denominator`, or None if `denominator` is 0."""
    return float(numerator / denominator) if denominator else None


def _format_cell(row: Row, key: str) -> str:
    """Format `row[key]` for display, with its spread or interval if `row` has one."""
    value = row[key]
    if value is None:
        return "-"
    if not isinstance(value, float):
        return f"{value:,}" if type(value) is int else str(value)
    if row.get(f"{key}_spread") is not None:
        return f"{value:.3f} ±{row[f'{key}_spread']:.3f}"
    if row.get(f"{key}_low") is not None:
        return f"{value:.3f} ({row[f'{key}_low']:.3f}-{row[f'{key}_high']:.3f})"
    if key == "p":
        return f"{value:.2g}" if value > 1e-99 else "<1e-99"
    return f"{value:,.0f}" if abs(value) >= _MIN_WHOLE_NUMBER_DISPLAY else f"{value:.3f}"
