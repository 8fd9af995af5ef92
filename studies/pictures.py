"""The manual's pictures. Each is drawn from the generated tables, so the two cannot disagree.

The scripts that write those tables call `draw`. `python -m studies.pictures` draws all anew.
"""

from __future__ import annotations

from html import escape

from . import pages

# A picture has its own background, so it stays legible on a page with the other colour scheme.
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600; font-size: 15px }
.small { font-size: 11px }
.paper { fill: #ffffff }
.good { fill: #2f6fd0 }
.bad { fill: #f5b971 }
.neutral { fill: #d5d9de }
.cross { stroke: #5c3200; stroke-width: 1.3 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6e8eb }
  .paper { fill: #1e2129 }
  .good { fill: #4d8be6 }
  .bad { fill: #d9994a }
  .neutral { fill: #454b57 }
}
"""
_CELL = 18
#: The room for a version's name, to the left of a grid and below it.
_LABEL = 88
#: The room for a format's name, above its grid.
_TITLE = 36
_PANELS_IN_A_ROW = 2


def versions() -> str:
    """For each format, a grid of the version that saved a file by the version that loaded it."""
    tables = pages.read_tables("compatibility.md")
    grids = {name: rows for name, rows in tables.items() if rows[0][0] == "Saved on"}
    side = _CELL * max(len(rows[0][1:]) for rows in grids.values())
    shapes = []
    for index, (name, rows) in enumerate(grids.items()):
        shapes += _grid(*_panel_corner(index, side), name, rows)
    legend_left, legend_top = _panel_corner(len(grids), side)
    shapes += _legend(legend_left, legend_top)
    width = _PANELS_IN_A_ROW * (_LABEL + side) + _CELL
    height = legend_top + side + _LABEL
    return _svg("Which saved file loads on which TensorFlow", width, height, shapes)


def _panel_corner(index: int, side: int) -> tuple[int, int]:
    """The top left corner of a panel's cells, which fill a square with that side."""
    row, column = divmod(index, _PANELS_IN_A_ROW)
    return _LABEL + column * (_LABEL + side), _TITLE + row * (_TITLE + side + _LABEL)


def _grid(left: int, top: int, name: str, rows: list[list[str]]) -> list[str]:
    names = rows[0][1:]
    results = {row[0]: row[1:] for row in rows[1:]}
    shapes = [_text(left, top - 10, name, 'class="title"')]
    for row, saved_on in enumerate(names):
        y = top + row * _CELL
        shapes.append(_text(left - 5, y + 12, saved_on, 'class="small" text-anchor="end"'))
        for column, result in enumerate(results.get(saved_on, ["n/a"] * len(names))):
            shapes.append(_cell(left + column * _CELL, y, result))
    for column, loaded_on in enumerate(names):
        x, y = left + column * _CELL + 12, top + len(names) * _CELL + 4
        upright = f'class="small" text-anchor="end" transform="rotate(-90 {x} {y})"'
        shapes.append(_text(x, y, loaded_on, upright))
    return shapes


def _legend(left: int, top: int) -> list[str]:
    shapes = [
        _text(left, top + 13, "Rows: saved on"),
        _text(left, top + 35, "Columns: loaded on"),
    ]
    meanings = {"ok": "Loads and answers alike", "failed": "Fails", "n/a": "Not tried"}
    for index, (result, meaning) in enumerate(meanings.items()):
        y = top + 60 + index * 26
        shapes += [_cell(left, y, result), _text(left + 24, y + 13, meaning)]
    return shapes


def _cell(x: int, y: int, result: str) -> str:
    size = _CELL - 2
    if result == "ok":
        return _box(x, y, size, size, "good")
    if result == "n/a":
        return _box(x, y, size, size, "neutral")
    cross = f'<path class="cross" d="M{x + 5} {y + 5}l6 6m0 -6l-6 6"/>'
    return _box(x, y, size, size, "bad") + cross


def scores() -> str:
    """A pair of bars for each kind of fault: the shares that the plugin and the usual test fail."""
    _, total, by_hand = pages.read_tables("why.md")[""][1]
    groups = [("Cases that the plugin fails", int(total), int(total), int(by_hand))]
    heads, *rows = pages.read_tables("mutants.md")["Score"]
    columns = [heads.index(head) for head in ("Mutants", "Failed", "Hand-written test")]
    for row in [rows[-1], *rows[:-1]]:
        label = "All mutants" if row is rows[-1] else f"Lost {row[0].lower()}"
        groups.append((label, *(int(row[column].split()[0]) for column in columns)))

    left, full = 280, 330
    shapes = [
        _text(16, 28, "Faults that fail the test", 'class="title"'),
        _box(left, 16, 14, 14, "good"),
        _text(left + 20, 28, "pytest-tfcompat"),
        _box(left + 150, 16, 14, 14, "bad"),
        _text(left + 170, 28, "Hand-written test"),
    ]
    y = 52
    for label, total, by_plugin, by_hand in groups:
        shapes.append(_text(left - 10, y + 21, label, 'text-anchor="end"'))
        for count, colour in [(by_plugin, "good"), (by_hand, "bad")]:
            width = round(full * count / total)
            shapes.append(_box(left, y, width, 15, colour))
            shapes.append(_text(left + width + 6, y + 12, f"{count:,} of {total:,}"))
            y += 17
        y += 14
    return _svg("The plugin against the hand-written test", left + full + 100, y, shapes)


def _text(x: int, y: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'


def _box(x: int, y: int, width: int, height: int, colour: str) -> str:
    return f'<rect class="{colour}" x="{x}" y="{y}" width="{width}" height="{height}" rx="2"/>'


def _svg(title: str, width: int, height: int, shapes: list[str]) -> str:
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size}>',
        f"<title>{title}</title>",
        f"<style>{_STYLE}</style>",
        _box(0, 0, width, height, "paper"),
        *shapes,
        "</svg>\n",
    ]
    return "\n".join(lines)


PICTURES = {"versions.svg": versions, "scores.svg": scores}


def draw(name: str) -> None:
    (pages.ROOT / "docs" / name).write_text(PICTURES[name](), encoding="utf-8")


if __name__ == "__main__":
    for picture in PICTURES:
        draw(picture)
