"""Say what a run or a study came to: a table in the terminal, curves.png, and one self-contained HTML page."""

import base64
import math
import sys
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from matplotlib.figure import Figure

from agonlib import plugins
from agonlib.analysis import arenas, arguments, climb, findings, plots, stats, summary, words
from agonlib.analysis.results import SHARES, Study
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
    "The challenger": "Over all of training. It is easier to finish a draft that the cap cut off than to find a slip.",
    "Direction": "Validation problems pick who drafts. Picking on the test problems would flatter the result.",
    "Rivalry": "A player scores 1 where it alone is right, 0 where its rival alone is, else a half, in both roles.",
    "Blind spots": "Of the problems that either of two samples gets wrong, the share that both do.",
    "Reading": "The trained challenger on the same problems, handed different drafts.",
    "Steps": "A trace is valid when every step in it is true, even if it misses the target.",
    "Arguments": "Claims that differ attack each other. A check of the steps, with no gold answer, attacks one way.",
    "The arm's probes": "Means over test problems. Before RL is after the warm-up, where the arm has one.",
    "The task's probes": "The share of test problems that each of them marks.",
}
ARMS_IN_A_TABLE = 5  # more would not fit a laptop's screen


def text_table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines)


def html_table(lines: Sequence[Sequence[str]]) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in lines[0])
    rows = ("".join(f"<td>{escape(cell)}</td>" for cell in cells) for cells in lines[1:])
    return f"<div class=wide><table><tr>{head}</tr>{''.join(f'<tr>{row}</tr>' for row in rows)}</table></div>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def folded(title: str, *parts: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{''.join(parts)}</details>"


def image(figure: Figure, description: str) -> str:
    """On a phone, a wide figure scrolls sideways: shrunk to fit, it could not be read."""
    kind = "figure wide large" if figure.get_figwidth() > 7 else "figure"
    return f'<div class="{kind}">{_embedded(plots.png(figure), description)}</div>'


def tiles(drawn: dict[str, plots.Panel]) -> str:
    """Each panel is a picture of its own, so that a phone can stack them."""
    return f"<div class=sides>{''.join(image(plots.grid([draw]), title) for title, draw in drawn.items())}</div>"


def _embedded(png: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def methods_chart(study: Study) -> str:
    """Each method with its interval, the best first. It is HTML, so its words wrap and follow the theme."""
    found = {name: study.estimate(name, study.measure) for name in reversed(study.headline())}
    ranked = sorted(found, key=lambda name: -found[name].mean)
    percent = study.measure in SHARES
    ends = [x for estimate in found.values() for x in estimate if math.isfinite(x)]
    least, most = (0.0, 1.0) if percent else (min(0, *ends), max(0, *ends))

    def place(x: float) -> float:
        return round(100 * (min(max(x, least), most) - least) / (most - least or 1), 2)

    rows = []
    for name in ranked:
        mean, low, high = found[name]
        badge = "<mark>highest</mark>" if name == ranked[0] else ""
        rows.append(
            f"<li{' class=focus' if name == study.focus else ''}>"
            f"<div><b>{escape(name)}</b> {badge}<br><small>{escape(words.method(study, name))}</small></div>"
            f'<div class=track><i style="left: {place(low)}%; right: {100 - place(high):.2f}%"></i>'
            f'<b style="left: {place(mean)}%"></b></div><span>{found[name].show(percent=percent)}</span></li>'
        )
    ticks = stats.Estimate(least, (least + most) / 2, most).parts(percent=False)
    axis = "".join(f"<small>{tick}</small>" for tick in (["0%", "50%", "100%"] if percent else ticks))
    what = {"pass@1": "The share of answers that are right (pass@1)", "format": "The share of answers in the format"}
    caption = f"{what.get(study.measure, f'The mean {study.measure}')}, on {study.problems} test problems."
    return (
        paragraph(f"{caption} A line spans the 95% interval.")
        + f"<div class=axis><div></div><div>{axis}</div></div><ol class=methods>{''.join(rows)}</ol>"
    )


def reward_sum(duel: logs.Record, role: str, rules: dict[str, Any]) -> str:
    """The reward, term by term, as it was recorded."""
    side = migrations.transcript(duel, rules)[role]
    return f"reward {logs.worked(side)}; advantage {side['advantage']:+.2f}"


def duel_card(duel: logs.Record, arm: str, config: dict[str, Any], picture: Figure | None = None) -> str:
    rules, graded = config["arm"], config.get("graded", True)

    def column(title: str, text: str, foot: str = "") -> str:
        return f"<div><h4>{escape(title)}</h4><pre>{escape(text)}</pre><small>{escape(foot)}</small></div>"

    columns = []
    for role, side in zip(logs.ROLES, words.sides(rules), strict=True):
        verdict = f": {logs.verdict(duel[role])}" if graded else ""
        title = f"{side.capitalize()} by {duel[role]['player'].upper()}{verdict}"
        columns.append(column(title, duel[role]["text"], reward_sum(duel, role, rules)))
    if rules["exchange"]:
        columns.insert(1, column("Summary", duel["summary"]))
    step = duel["step"] + 1  # the logs count from 0, and the screen from 1
    tags = {"arm": arm, "step": step, "outcome": words.outcome(duel, rules) if graded else "not graded"}
    data = " ".join(f'data-{name}="{escape(str(value))}"' for name, value in tags.items())
    title = escape(f"Step {step} of {arm}, {tags['outcome']}: {duel['problem']}")
    drawn = image(picture, "this duel, drawn") if picture else ""
    return f"<article {data}><h3>{title}</h3><div class=sides>{drawn}{''.join(columns)}</div></article>"


def duel_browser(study: Study) -> str:
    """The page's script fills the menus from the cards."""
    cards = []
    for arm in study.focus_first:
        run = study.runs(arm)[0]
        config = run.config
        arena = arenas.of(study) if arm == study.focus else None  # its pictures take time and room
        for duel in run.lines("transcripts.jsonl"):
            picture = None
            if arena and arena.can_draw(duel, config["arm"]):
                picture = arena.duel(duel, words.sides(config["arm"]))
            cards.append(duel_card(duel, arm, config, picture))
    if not cards and any(map(any, map(study.logs, study.arms))):
        why = "A recorded run on other people's data leaves it out, since it quotes their problems."
        return paragraph(f"These runs have no transcripts.jsonl. {why} data/runs/granite-duels has a real model's.")
    if not cards:
        return ""
    menus = "".join(f"<label>{name} <select id={name}></select></label>" for name in ("arm", "step", "outcome"))
    caption = paragraph("From each arm's first seed: the first duel of each outcome, at about twelve steps.")
    form = f"<form id=menus autocomplete=off hidden>{menus}<span id=count></span></form>"
    form += "<p id=untrusted>All duels follow. To filter them in JupyterLab, press Trust HTML above the page.</p>"
    return f"<section>{caption}{form}{''.join(cards)}</section>"  # the menus stick to the top only within it


def _curves(study: Study) -> tuple[str, str]:
    """The curve that says most, and the rest of training. Each is empty where nothing was trained."""
    main, rest = [], []
    curve = climb.held_out(study, study.focus)
    if curve:
        caption = f"The band is the 95% interval of {study.focus}. {summary.dip(curve)}"
        main = [image(plots.held_out(study), "the held-out curve"), paragraph(caption)]
    if study.is_sweep:
        main = [image(plots.all_curves(study), "every curve of the sweep"), *main]
    if all(histories := study.logs(study.focus)):
        runs = study.runs(study.focus)
        drawn = plots.training(histories, runs[0].config, climb.starting_score(runs))
        caption = (
            f"Training samples at temperature {runs[0].settings.temperature:g}, so test scores may differ. "
            f"Its curves are smoothed. {'Bands span the seeds' if len(histories) > 1 else 'Bands are 95% intervals'}."
        )
        if not curve or len(curve.steps) == 2:  # two points are hardly a curve
            leading = [title for title in drawn if not curve and title.startswith("Reward")] or list(drawn)[:1]
            main += [tiles({title: drawn.pop(title) for title in leading}), paragraph(caption)]
        rest = [folded(f"Training of {study.focus}", paragraph(caption), tiles(drawn))]
    if watched := plots.watched(study):
        drawn = {arm: partial(plots.draw_beside_the_truth, study=study, arm=arm) for arm in watched}
        rest.append(folded("Beside the truth", paragraph("What each arm measured in training."), tiles(drawn)))
    return "".join(main), "".join(rest)


def _task_pictures(study: Study) -> str:
    parts = []
    for title, caption, figure in arena.figures(study, study.focus) if (arena := arenas.of(study)) else ():
        parts += [f"<h3>{escape(title)}</h3>", paragraph(caption), image(figure, title)]
    if (run := study.first(study.focus)[0]).has("picture.png"):
        parts.append(_embedded((run.path / "picture.png").read_bytes(), study.data))
    return "".join(parts)


def _probes(study: Study) -> Iterator[str]:
    found = {arm: findings.of(study, arm) for arm in study.focus_first}
    for title, caption in CAPTIONS.items():
        sections = {arm: own[title] for arm, own in found.items() if title in own}
        if not sections:
            continue
        wholly = " Right means wholly right." if study.measure == "score" else ""
        parts = [paragraph(f"{caption} In percent, with 95% intervals.{wholly}")]
        if title in PICTURES and study.focus in sections:
            parts.append(image(PICTURES[title](study, study.focus), f"{title} of {study.focus}"))
        for start in range(0, len(sections), ARMS_IN_A_TABLE):
            arms = list(sections)[start : start + ARMS_IN_A_TABLE]
            shown = {arm: {name: estimate.show() for name, estimate in sections[arm].items()} for arm in arms}
            names = dict.fromkeys(name for arm in arms for name in shown[arm])
            rows = [[name, *(shown[arm].get(name, "") for arm in arms)] for name in names]
            parts.append(html_table([["", *arms], *rows]))
        if title == "Arguments":
            parts.append(arguments.browser(study))
        yield folded(title, *parts)


def page(study: Study) -> str:
    curve, training = _curves(study)
    table = folded("The whole table", html_table(study.table()), *map(paragraph, study.notes()))
    sections = {
        "Methods": methods_chart(study) + table,
        "Curve": curve,
        "Duels": duel_browser(study),
        "Pictures": _task_pictures(study),
        "Details": training + "".join(_probes(study)),
    }
    sections = {title: content for title, content in sections.items() if content}
    return Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).substitute(
        title=escape("Agon: " + " on ".join(dict.fromkeys((Path(study.settings.model).name, study.data)))),
        lead=escape(" ".join(summary.sentences(study))),
        contents=" ".join(f"<a href=#{title.lower()}>{title}</a>" for title in sections),
        body="\n".join(f"<h2 id={title.lower()}>{title}</h2>\n{content}" for title, content in sections.items()),
    )


def _write_curves(runs: Sequence[Run], folder: Path) -> None:
    histories = [run.lines("metrics.jsonl") for run in runs]
    if all(histories):
        figure = plots.curves(histories, runs[0].config, climb.starting_score(runs))
        figure.suptitle(plots.plain(plugins.label(runs[0].settings.arm)))
        write_atomically(folder / "curves.png", plots.png(figure))


def redraw_curves(run: Run) -> None:
    """Write curves.png of a run that may still be training. Before its first step there is nothing to draw."""
    _write_curves([run], run.path)


def _write_result(study: Study, folder: Path) -> None:
    """A table and a picture to paste into an issue, with all that a reader needs to repeat the study."""
    run, _ = study.first(study.focus)
    settings, config = run.settings, run.config
    size = f"{settings.steps} steps of {settings.problems} problems with {settings.group} drafts each"
    lines = [
        f"{Path(settings.model).name} on {study.data}, preset {settings.preset}: {size}, lr {settings.lr:g}.",
        f"{config['effective']['device']} in {config['effective']['dtype']}; "
        + ", ".join(f"{name} {version}" for name, version in config.get("versions", {}).items()),
        "",
        text_table(study.table()),
        "",
        *study.notes(),
    ]
    block = textwrap.indent("\n".join(lines), "    ")  # Markdown shows it as it is, whatever a name holds
    write_atomically(folder / "result.md", f"{block}\n".encode(errors="replace"))
    write_atomically(folder / "result.png", plots.png(plots.methods(study)))


def conclude(study: Study, folder: Path | None, as_json: bool = False) -> None:
    """Print the table, and write the pictures into `folder`."""
    if as_json:
        found = {arm: findings.of(study, arm) for arm in study.arms} if folder else {}
        flat = {arm: {k: e._asdict() for part in own.values() for k, e in part.items()} for arm, own in found.items()}
        print(logs.strict_json({"rows": [study.row(method) for method in study.ordered()], "findings": flat}))
    else:
        print("", text_table(study.table()), "", *study.notes(), sep="\n")
    if folder is None:
        return
    try:
        if len(study.arms) > 1:
            write_atomically(folder / "curves.png", plots.png(plots.all_curves(study)))
        else:
            _write_curves(study.runs(study.focus), folder)
        write_atomically(folder / "report.html", page(study).encode(errors="replace"))
        written = f"Report: {folder / 'report.html'}"
        if len(study.arms) > 1:
            _write_result(study, folder)
            written = f"To paste into an issue: {folder / 'result.md'} and result.png beside it\n{written}"
    except OSError as error:  # the table is what was asked for, and a folder may be read-only
        print(f"warning: no report was written ({error}).", file=sys.stderr)
    else:
        print(written, file=sys.stderr if as_json else sys.stdout)
