"""The pieces of the HTML report. All text passes through `escape`."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path

from me2vec_pipeline.reporting.tables import Row, cell

_OFFLINE = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2530; max-width: 1120px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #d5dbe1 } h3 { margin-bottom: .2em }
p { max-width: 75ch; margin: .4em 0 } .scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; margin: .6em 0 }
th, td { text-align: left; padding: .3em .8em; border-bottom: 1px solid #e4e8ec; vertical-align: top }
td, th { white-space: pre-line }
th { background: #f3f5f7 } tr:hover { background: #f8fafb }
figure { display: inline-block; width: 530px; max-width: 100%; margin: 1em 1em 1em 0; vertical-align: top }
figure svg, figure img { width: 100%; height: auto } figcaption { font-size: 13px; color: #55616e }
.point { fill: transparent } .point:hover { stroke: #c0392b; stroke-width: 1.5 }
"""


def page(title: str, parts: Sequence[str]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_OFFLINE}">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n<body><h1>{escape(title)}</h1>\n"
        + "\n".join(parts)
        + "\n</body></html>\n"
    )


def heading(text: str, level: int = 2) -> str:
    return f"<h{level}>{escape(text)}</h{level}>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(rows: Sequence[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = ["".join(f"<th>{escape(column)}</th>" for column in columns)]
    lines += [
        "".join(f"<td>{escape(cell(row.get(column)))}</td>" for column in columns) for row in rows
    ]
    return (
        '<div class="scroll"><table>'
        + "".join(f"<tr>{line}</tr>" for line in lines)
        + "</table></div>"
    )


def figure(image: Path, caption: str) -> str:
    """`image` is one of our own SVG or PNG files."""
    if image.suffix == ".svg":
        drawing = image.read_text(encoding="utf-8")
    else:
        encoded = base64.b64encode(image.read_bytes()).decode()
        drawing = f'<img alt="{escape(caption)}" src="data:image/png;base64,{encoded}">'
    return f"<figure>{drawing}<figcaption>{escape(caption)}</figcaption></figure>"
