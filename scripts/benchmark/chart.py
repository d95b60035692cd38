"""A bar chart in SVG."""

from html import escape

_LEFT, _WIDTH, _LINE = 250, 400, 26


def bars(title: str, values: dict[str, float]) -> str:
    height, longest = _LINE * (len(values) + 2), max(values.values())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="730" height="{height}" style="font: 14px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="22" font-weight="bold">{escape(title)}</text>',
    ]
    for line, (name, value) in enumerate(values.items(), 2):
        y, width = line * _LINE, value / longest * _WIDTH
        colour = "#1a6fc4" if name.startswith("loader") else "#9aa3ad"
        parts += [
            f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LEFT}" y="{y - 14}" width="{width:.0f}" height="18" fill="{colour}"/>',
            f'<text x="{_LEFT + width + 6:.0f}" y="{y}">{value:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
