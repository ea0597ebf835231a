"""The chart of idle slot time. Its colours are mid-tones, which read on light and dark pages alike."""

from collections.abc import Iterator, Mapping

_PANELS = {"short": "Short: 1 to 4 s each", "long": "Long: 10 to 40 s each"}
_NAMES = {"(a)": "3 threads", "(b)": "6 threads", "(c)": "Celery chains"}
_TITLE = "Idle slot-seconds per document (less is better)"
_TEXT, _OWN, _PEER = "#767f89", "#2f81f7", "#8b949e"
_LABELS, _BARS, _PANEL, _TOP, _LINE = 170, 215, 275, 54, 22

Scores = Mapping[str, Mapping[str, float]]


def draw(workloads: Mapping[str, Scores]) -> str:
    names = list(workloads["short"])
    width, height = _LABELS + _PANEL * len(_PANELS), _TOP + _LINE * len(names) + 4
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="13" fill="{_TEXT}">',
        f"<title>{_TITLE}</title>",
        f'<text x="0" y="16" font-size="15" font-weight="600">{_TITLE}</text>',
        *(_text(0, row, _label(name), name) for row, name in enumerate(names)),
    ]
    for column, (workload, heading) in enumerate(_PANELS.items()):
        lines += _panel(_LABELS + _PANEL * column, heading, workloads[workload])
    return "\n".join([*lines, "</svg>\n"])


def _panel(left: int, heading: str, scores: Scores) -> Iterator[str]:
    yield f'<text x="{left}" y="{_TOP - 10}" font-weight="600">{heading}</text>'
    longest = max(score["idle"] for score in scores.values())
    for row, (name, score) in enumerate(scores.items()):
        length, colour = max(_BARS * score["idle"] / longest, 1), _OWN if name == "docferry" else _PEER
        yield f'<rect x="{left}" y="{_TOP + _LINE * row}" width="{length:.1f}" height="15" rx="2" fill="{colour}"/>'
        yield _text(left + length + 6, row, f"{score['idle']:.2f}", name)


def _label(name: str) -> str:
    peer, _, poll = name.partition(" ")
    return f"{_NAMES[peer]}, {poll} poll" if poll else name


def _text(left: float, row: int, words: str, name: str) -> str:
    style = f' font-weight="600" fill="{_OWN}"' if name == "docferry" else ""
    return f'<text x="{left:.0f}" y="{_TOP + _LINE * row + 12}"{style}>{words}</text>'
