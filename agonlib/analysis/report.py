"""Say what a run or a study came to: a table in the terminal, curves.png, and one self-contained HTML page."""

import base64
import json
import sys
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from matplotlib.figure import Figure

from agonlib.analysis import arenas, climb, findings, plots, summary
from agonlib.analysis.results import Study
from agonlib.store import logs, migrations
from agonlib.store.runs import Run, write_atomically

PICTURES = {
    "Rivalry": plots.cross_play,
    "Blind spots": plots.blind_spots,
    "Reading": plots.reading,
    "Steps": plots.traces,
}
CAPTIONS = {
    "The climb": "The area is the mean height of the validation curve, so it rewards learning early.",
    "Format and skill": "A gain can come from keeping the format, or from solving more. Before is the untrained base.",
    "Direction": "Validation problems pick who drafts. Picking on the test problems would flatter the result.",
    "Rivalry": "A player scores 1 where it alone is right, 0 where its rival alone is, else a half, in both roles.",
    "Blind spots": "Of the problems that either of two samples gets wrong, the share that both do.",
    "Reading": "The trained challenger on the same problems, handed different drafts.",
    "Steps": "A trace is valid when every step in it is true, even if it misses the target.",
    "Arguments": "Claims that differ attack each other. A check of the steps, with no gold answer, attacks one way.",
    "The arm's probes": "Means over test problems. Before RL is after the warm-up, where the arm has one.",
    "The task's probes": "The share of test problems that each of them marks.",
}


def text_table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines)


def html_table(lines: Sequence[Sequence[str]]) -> str:
    tags = ["th"] + ["td"] * (len(lines) - 1)
    rows = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) for tag, cells in zip(tags, lines, strict=True))
    return f"<div class=wide><table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table></div>"


def image(figure: Figure, description: str) -> str:
    """On a phone, a wide figure scrolls sideways: shrunk to fit, it could not be read."""
    kind = "wide large" if figure.get_figwidth() > 8 else "wide"
    return f'<div class="{kind}">{_embedded(plots.png(figure), description)}</div>'


def _embedded(png: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def reward_sum(duel: logs.Record, role: str, rules: dict[str, Any]) -> str:
    """The reward, term by term, as it was recorded."""
    side = migrations.transcript(duel, rules)[role]
    worked = " + ".join(f"{value:g} ({name})" for name, value in side["terms"].items())
    return f"reward {side['reward']:g} = {worked}; advantage {side['advantage']:+.2f}"


def duel_card(duel: logs.Record, arm: str, rules: dict[str, Any], picture: Figure | None = None) -> str:
    def column(title: str, text: str, foot: str = "") -> str:
        return f"<div><h4>{escape(title)}</h4><pre>{escape(text)}</pre><small>{escape(foot)}</small></div>"

    draft, challenge = (
        column(
            f"{role.title()} by {duel[role]['player'].upper()}: {logs.verdict(duel[role])}",
            duel[role]["text"],
            reward_sum(duel, role, rules),
        )
        for role in logs.ROLES
    )
    passed = column("Summary" if rules["exchange"] else "Summary (not read in this arm)", duel["summary"])
    tags = {"arm": arm, "step": duel["step"], "outcome": duel["outcome"].replace("_", " ")}
    data = " ".join(f'data-{name}="{escape(str(value))}"' for name, value in tags.items())
    title = escape(f"Step {tags['step']}, {tags['outcome']}: {duel['problem']}")
    drawn = image(picture, "this duel, drawn") if picture else ""
    return f"<article {data}><h3>{title}</h3><div class=sides>{drawn}{draft}{passed}{challenge}</div></article>"


def duel_browser(study: Study) -> str:
    first: dict[str, Run] = {arm: study.arms[arm][min(study.arms[arm])][0] for arm in (study.focus, *study.arms)}
    duels = [(duel, arm, run.config["arm"]) for arm, run in first.items() for duel in run.lines("transcripts.jsonl")]
    choices = {
        "arm": list(dict.fromkeys(arm for _, arm, _ in duels)),
        "step": ["all", *sorted({duel["step"] for duel, _, _ in duels})],
        "outcome": ["all", *(name.replace("_", " ") for name in logs.OUTCOMES.values())],
    }
    options = {name: "".join(f"<option>{escape(str(x))}</option>" for x in own) for name, own in choices.items()}
    menus = "".join(f"<label>{name} <select id={name}>{own}</select></label>" for name, own in options.items())
    arena = arenas.of(study)  # its pictures take time and room, so one arm gets them
    cards = "".join(
        duel_card(
            duel, arm, rules, arena.duel(duel) if arena and arm == study.focus and arena.can_draw(duel, rules) else None
        )
        for duel, arm, rules in duels
    )
    heading = "<h2>Duels</h2><p>From each arm's first seed: the first duel of each outcome, at about twelve steps.</p>"
    return f"{heading}<nav>{menus}<span id=count></span></nav>{cards}" if duels else ""


def _opening(study: Study) -> list[str]:
    """What happened: in words, as a curve, and in the task's own pictures."""
    parts = [f"<p class=lead>{escape(' '.join(summary.sentences(study)))}</p>"]
    if curves := climb.comparable(study):
        parts.append(image(plots.held_out(study), "the held-out curve"))
        parts.append(
            f"<p>The band is the 95% interval of {escape(study.focus)}. {summary.dip(curves[study.focus])}</p>"
        )
    for title, caption, figure in arena.figures(study, study.focus) if (arena := arenas.of(study)) else ():
        parts += [f"<h2>{escape(title)}</h2><p>{escape(caption)}</p>", image(figure, title)]
    for run, _ in list(study.arms[study.focus].values())[:1]:
        if run.has("picture.png"):
            parts += ["<h2>The task's picture</h2>", _embedded((run.path / "picture.png").read_bytes(), study.data)]
    return parts


def page(study: Study) -> str:
    found = {arm: findings.of(study, arm) for arm in (study.focus, *study.arms)}
    parts = _opening(study)
    if all(histories := study.logs(study.focus)):
        bands = "Bands span the seeds" if len(histories) > 1 else "Bands are 95% intervals"
        parts += [
            f"<h2>Training of {escape(study.focus)}</h2><p>Smoothed, since each step has other problems. {bands}.</p>",
        ]
        rules = study.first(study.focus)[0].config["arm"]
        if "duels" in rules["overrides"]:
            parts.append("<p>This arm has a play of its own: draft and challenge are its first and last turn.</p>")
        if rules["exchange"] or not rules["game"]:
            parts.append(image(plots.outcomes(histories), "the four outcomes"))
        parts.append(image(plots.curves(histories), "training curves"))
    if watched := plots.watched(study):
        parts += ["<h2>Beside the truth</h2><p>What each arm measured in training, and the true accuracy.</p>"]
        parts += [image(plots.beside_the_truth(study, watched), "each arm's own measures")]
    parts += [
        "<h2>Test scores</h2>",
        html_table(study.table()),
        f"<p>{escape(' '.join(study.notes()))}</p>",
        image(plots.methods(study), "pass@1"),
    ]
    for title, caption in CAPTIONS.items():
        sections = {arm: own[title] for arm, own in found.items() if title in own}
        if not sections:
            continue
        parts.append(f"<h2>{title}</h2><p>{escape(caption)} In percent, with 95% intervals.</p>")
        if title in PICTURES and study.focus in sections:
            parts.append(image(PICTURES[title](study, study.focus), f"{title} of {study.focus}"))
        names = dict.fromkeys(name for section in sections.values() for name in section)
        rows = [[name, *(own[name].show() if name in own else "" for own in sections.values())] for name in names]
        parts.append(html_table([["", *sections], *rows]))
        if title == "Arguments":
            from agonlib.analysis import arguments

            parts.append(arguments.browser(study))
    template = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    title = escape("Agon: " + " on ".join(dict.fromkeys((Path(study.settings.model).name, study.data))))
    return template.substitute(title=title, body="\n".join([*parts, duel_browser(study)]))


def _write_curves(runs: Sequence[Run], folder: Path) -> None:
    histories = [run.lines("metrics.jsonl") for run in runs]
    if all(histories):
        figure = plots.curves(histories, runs[0].config, climb.starting_score(runs))
        write_atomically(folder / "curves.png", plots.png(figure))


def redraw_curves(run: Run) -> None:
    """Write curves.png of a run that may still be training. Before its first step there is nothing to draw."""
    _write_curves([run], run.path)


def conclude(study: Study, folder: Path | None, as_json: bool = False) -> None:
    """Print the table, and write the pictures into `folder`."""
    if as_json:
        found = {arm: findings.of(study, arm) for arm in study.arms} if folder else {}
        flat = {arm: {k: e._asdict() for part in own.values() for k, e in part.items()} for arm, own in found.items()}
        print(json.dumps({"rows": [study.row(method) for method in study.ordered()], "findings": flat}))
    else:
        print("", text_table(study.table()), "", *study.notes(), sep="\n")
    if folder is None:
        return
    try:
        _write_curves([run for run, _ in study.arms[study.focus].values()], folder)
        write_atomically(folder / "report.html", page(study).encode(errors="replace"))
    except OSError as error:  # the table is what was asked for, and a folder may be read-only
        print(f"warning: no report was written ({error}).", file=sys.stderr)
    else:
        print(f"Report: {folder / 'report.html'}", file=sys.stderr if as_json else sys.stdout)
