"""Figures of services, doctors and curves. No point in any of them is a patient."""

import html
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from me2vec_pipeline.embedding.graphs.sparse import Sparse
from me2vec_pipeline.embedding.graphs.threads import one_thread
from me2vec_pipeline.reporting.tables import MIN_SHOWN_COUNT

MOST_POINTS = 1500
_MOST_LINKS = 600
_MOST_SPECIALTIES = 10


@dataclass(frozen=True)
class Chart:
    figure: Figure
    points: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    names: Sequence[str] = ()  # shown when the pointer is over each of `points`

    def save(self, path: Path) -> None:
        self.figure.savefig(path, dpi=90)

    def svg(self) -> str:
        """Inline SVG, with an unseen circle over each point whose tooltip is its name."""
        drawing = io.StringIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "me2vec"}):
            self.figure.savefig(
                drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        places = self.figure.axes[0].transData.transform(self.points) * 72 / self.figure.dpi
        height = self.figure.get_figheight() * 72
        circles = [
            f'<circle class="point" cx="{x:.1f}" cy="{height - y:.1f}" r="3">'
            f"<title>{html.escape(name)}</title></circle>"
            for (x, y), name in zip(places, self.names, strict=True)
        ]
        text = drawing.getvalue()
        return (
            text[text.index("<svg") : text.rindex("</svg>")] + "".join(reversed(circles)) + "</svg>"
        )


def shown_rows(people: pd.Series) -> np.ndarray:
    """Rows seen with enough people to be shown, thinned evenly from the commonest to the rarest."""
    rows = np.argsort(-people.to_numpy(), kind="stable")[: (people >= MIN_SHOWN_COUNT).sum()]
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_POINTS)).astype(int)]


@one_thread()
def principal_plane(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.sum(axis=0) / max(len(vectors), 1)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]


def service_names(services: pd.DataFrame) -> list[str]:
    described = zip(services.code, services.description.fillna(services.code), strict=True)
    return [code if text == code else f"{code} {text}" for code, text in described]


def service_map(services: pd.DataFrame, vectors: np.ndarray, graph: Sparse | None = None) -> Chart:
    """The paper's Fig. 3. Lines join the pairs that co-occur most."""
    figure, axes = _canvas("Services, by the first two principal components")
    points = principal_plane(vectors)
    if graph is not None:
        links = graph.tocoo()
        strongest = np.argsort(-links.data * (links.row < links.col))[
            : min(_MOST_LINKS, links.nnz // 2)
        ]
        ends = np.stack([points[links.row[strongest]], points[links.col[strongest]]], axis=1)
        axes.add_collection(LineCollection(list(ends), colors="#9db4cc", linewidths=0.3, zorder=0))
    if len(points):
        dots = axes.scatter(
            points[::-1, 0],
            points[::-1, 1],
            c=services.people[::-1],
            s=12,
            norm=LogNorm(),
            cmap="viridis",
        )
        scale = figure.add_axes((0.79, 0.11, 0.025, 0.81))
        figure.colorbar(dots, scale, label="people", format="%d").minorticks_off()
    return Chart(figure, points, service_names(services))


def doctor_map(specialties: pd.Series, points: np.ndarray, method: str) -> Chart:
    """The paper's Fig. 4."""
    figure, axes = _canvas(f"Doctors by specialty, by {method}")
    specialties = specialties.fillna("not known")
    largest = specialties.value_counts().index[:_MOST_SPECIALTIES]
    groups = specialties.where(specialties.isin(largest), "other").to_numpy()
    colours = [*colormaps["tab10"](range(len(largest))), "#dddddd"]
    for name, colour in zip([*largest, "other"], colours, strict=True):
        if (groups == name).any():
            x, y = points[groups == name].T
            axes.scatter(x, y, s=14, color=colour, label=_literal(name[:30]))
    if len(points):
        _legend(axes)
    return Chart(figure, points, list(specialties))


def curves(
    title: str, x: str, y: str, lines: Mapping[str, Sequence[Any]], diagonal: bool = False
) -> Chart:
    """One line of (x values, y values) for each name."""
    figure, axes = _canvas(title)
    for name, (xs, ys) in lines.items():
        axes.plot(xs, ys, linewidth=1.3, label=_literal(name))
    if diagonal:
        axes.axline((0, 0), slope=1, color="#999999", linewidth=0.7, linestyle="--")
    axes.set(xlabel=x, ylabel=y)
    if len(lines) > 1:
        _legend(axes)
    return Chart(figure)


def _canvas(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7.4, 4.6))
    # Fixed margins: an automatic layout would draw everything twice.
    axes = figure.add_axes((0.09, 0.11, 0.66, 0.81))
    axes.set_title(title, fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _legend(axes: Axes) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=7, frameon=False)


def _literal(text: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return text.replace("$", r"\$")
