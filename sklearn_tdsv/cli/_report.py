"""One self-contained HTML page about an evaluation."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from html import escape
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

try:
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("--report needs the 'plot' extra, sklearn-tdsv[plot].") from error

from sklearn_tdsv import __version__, plots
from sklearn_tdsv._gmm.schmm import SCHMMPassphraseScorer
from sklearn_tdsv._scores.fusion import ClusteredScoreFusion
from sklearn_tdsv.cli._metrics import tables_of
from sklearn_tdsv.cli._output import table_cells
from sklearn_tdsv.datasets._protocol import Protocol
from sklearn_tdsv.evaluation._evaluate import REJECTED, Evaluation

_N_WORST = 10
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white }}
body {{ max-width: 72rem; margin: 2rem auto; padding: 0 1rem }}
.table {{ overflow-x: auto }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25rem .8rem; text-align: left; border-bottom: 1px solid #ddd }}
.plots {{ display: grid; gap: 1rem }}
.plots {{ grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr)) }}
figure {{ margin: 0 }} img {{ width: 100% }} figcaption, footer {{ color: #555; font-size: 90% }}
footer {{ margin-top: 2rem }}
</style>
<h1>{title}</h1>
{body}
<footer>Made by sklearn-tdsv {version}.</footer>
</html>
"""


def _table(heading: str, rows: Iterable[Sequence[Any]]) -> str:
    lines = [
        "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in row) + "</tr>"
        for tag, row in (("td" if n else "th", row) for n, row in enumerate(rows))
    ]
    return f'<h2>{escape(heading)}</h2>\n<div class="table"><table>{"".join(lines)}</table></div>'


def _figure(draw: Callable[..., Any], caption: str) -> str:
    figure, png = Figure(figsize=(6, 4.5), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(png, format="png", dpi=130)
    source, text = base64.b64encode(png.getvalue()).decode(), escape(caption)
    image = f'<img alt="{text}" src="data:image/png;base64,{source}">'
    return f"<figure>{image}<figcaption>{text}</figcaption></figure>"


def _compare(kinds: np.ndarray, systems: dict[str, Any], ax: Any) -> None:
    for name, scores in systems.items():
        plots.TrialDetDisplay.from_predictions(kinds, scores, name=name, ax=ax)


def _figures(protocol: Protocol, result: Evaluation, others: dict[str, Any]) -> Iterator[str]:
    draw: Callable[..., Any]
    ran = np.flatnonzero([test is not None for test in result.tests] & (result.scores > REJECTED))
    kinds = np.full(len(result.scores), "unlabelled") if protocol.kinds is None else protocol.kinds
    if protocol.kinds is not None:
        draw = partial(plots.TrialDetDisplay.from_predictions, kinds, result.scores)
        yield _figure(draw, "Both errors at every threshold; a dot marks each EER.")
        if others:
            draw = partial(_compare, kinds, {result.settings["system"]: result.scores} | others)
            yield _figure(draw, "The systems on the same trials.")
    kinds, scores, parts = kinds[ran], result.scores[ran], result.parts[ran, :2]
    draw = partial(
        plots.ScoreDistributionDisplay.from_predictions, kinds, scores, threshold=result.threshold
    )
    yield _figure(draw, "The scores of each kind of trial.")
    if result.threshold is not None and len(result.evidence) == 2:
        rule = SimpleNamespace(decision_function=lambda grid: grid.min(axis=1) - result.threshold)
        evidence = np.column_stack(list(result.evidence.values()))[ran]
        draw = partial(
            plots.FusionDisplay.from_estimator,
            rule,
            evidence,
            kinds,
            score_names=("Voice", "Phrase"),
        )
        yield _figure(draw, "The two kinds of evidence, and where together they are accepted.")
    if isinstance(result.model, SCHMMPassphraseScorer) and len(set(kinds == "target")) == 2:
        fusion = ClusteredScoreFusion(n_clusters=5).fit(parts, kinds == "target")
        draw = partial(
            plots.FusionDisplay.from_estimator,
            fusion,
            parts,
            kinds,
            score_names=("GMM layer", "HMM layer"),
        )
        yield _figure(
            draw,
            "The two layers, with a fusion fitted to these same trials, for illustration only.",
        )
        for name, chosen in (("target", kinds == "target"), ("non-target", kinds != "target")):
            trial = ran[chosen][np.argsort(scores[chosen])[chosen.sum() // 2]]
            draw = partial(
                plots.AlignmentDisplay.from_estimator,
                result.model,
                result.tests[trial],
                protocol.claims[trial],
            )
            yield _figure(
                draw,
                f"The median {name} trial: {protocol.columns['path'][trial]} as "
                f"{protocol.claims[trial]}.",
            )


def write_report(
    path: Path,
    name: str,
    protocol: Protocol,
    result: Evaluation,
    measured: dict[str, Any],
    others: dict[str, Any],
) -> None:
    """Write the metrics, plots, worst trials and settings."""
    tables = tables_of(measured, result.settings["system"]) if measured["metrics"] else ()
    sections = [
        _table(heading if n else "Error rates", table_cells(own))
        for n, (heading, own) in enumerate(tables)
    ]
    sections.append(
        f'<h2>Plots</h2>\n<div class="plots">{"".join(_figures(protocol, result, others))}</div>'
    )
    if protocol.kinds is not None:
        rising = np.argsort(result.scores, kind="stable")
        is_target = protocol.kinds[rising] == "target"
        worst = {
            "Lowest-scoring targets": rising[is_target],
            "Highest-scoring non-targets": rising[~is_target][::-1],
        }
        for heading, trials in worst.items():
            rows = [
                (
                    f"{result.scores[at]:.3f}",
                    protocol.kinds[at],
                    protocol.claims[at],
                    protocol.columns["path"][at],
                )
                for at in trials[:_N_WORST]
            ]
            sections.append(_table(heading, [("score", "kind", "model", "path"), *rows]))
    if result.problems:
        sections.append(
            _table("Skipped recordings", [("problem",), *zip(result.problems, strict=True)])
        )
    sections.append(_table("Settings", [("setting", "value"), *result.settings.items()]))
    title = escape(f"{name}: {result.settings['system']} system")
    path.write_text(
        _PAGE.format(title=title, body="\n".join(sections), version=__version__), encoding="utf-8"
    )
