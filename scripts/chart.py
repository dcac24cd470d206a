"""Draws docs/performance.svg from the table in docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(
    r"\| *(\d+) flags?: (verification|client), beside Prio3 *\| *(\d+) µs \| *(\d+) µs"
)
TITLES = {"verification": "Servers, µs for each report", "client": "Client, µs for each report"}
COLOURS = {"Heli": "#1f6fb2", "Prio3": "#c9772b"}
PANEL_WIDTH, LABEL_WIDTH, LONGEST_BAR, BAR_HEIGHT = 420, 75, 240, 18


def panel(left: int, title: str, rows: dict[str, tuple[int, int]]) -> list[str]:
    scale = LONGEST_BAR / max(max(times) for times in rows.values())
    x, y = left + LABEL_WIDTH, 42
    shapes = [f'<text x="{x}" y="24" font-weight="bold">{title}</text>']
    for flags, times in rows.items():
        label = "1 flag" if flags == "1" else f"{flags} flags"
        shapes.append(f'<text x="{x - 8}" y="{y + 23}" text-anchor="end">{label}</text>')
        for (scheme, colour), time in zip(COLOURS.items(), times, strict=True):
            width = round(time * scale)
            shapes += [
                f'<rect x="{x}" y="{y}" width="{width}" height="{BAR_HEIGHT}" fill="{colour}"/>',
                f'<text x="{x + width + 6}" y="{y + 14}">{scheme} {time:,}</text>',
            ]
            y += BAR_HEIGHT + 2
        y += 14
    return shapes


def main() -> None:
    found = ROW.findall((DOCS / "performance.md").read_text(encoding="utf-8"))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * PANEL_WIDTH}" height="204" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for index, (measure, title) in enumerate(TITLES.items()):
        rows = {flags: (int(a), int(b)) for flags, name, a, b in found if name == measure}
        lines += panel(index * PANEL_WIDTH, title, rows)
    (DOCS / "performance.svg").write_text("\n".join([*lines, "</svg>\n"]), encoding="utf-8")


if __name__ == "__main__":
    main()
