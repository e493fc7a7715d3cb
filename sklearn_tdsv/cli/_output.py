"""How commands print."""

import json
from pathlib import Path
from typing import Any

import click

_COLUMNS = {
    "n_targets": ("targets", "{:d}"),
    "n_nontargets": ("non-targets", "{:d}"),
    "eer": ("EER", "{:.2%}"),
    "min_dcf08": ("minDCF08", "{:.3f}"),
    "min_dcf10": ("minDCF10", "{:.3f}"),
    "min_cllr": ("minCllr", "{:.3f}"),
    "false_accept": ("false accepts", "{:.2%}"),
    "false_reject": ("false rejects", "{:.2%}"),
    "eer_interval": ("EER's 95% interval", "{0[0]:.2%} to {0[1]:.2%}"),
    "difference": ("difference", "{:+.2%}"),
    "difference_interval": ("95% interval", "{0[0]:+.2%} to {0[1]:+.2%}"),
    "p_value": ("p", "{:.3f}"),
}


def show(as_json: bool, facts: dict[str, Any], text: str) -> None:
    """Print the facts for a program, or the text for a person."""
    if as_json or text:
        click.echo(json.dumps(facts) if as_json else text)


def table_cells(table: dict[str, dict[str, Any]]) -> list[list[str]]:
    """Format an error table, header first."""
    names = list(next(iter(table.values())))
    rows = [
        [
            kind,
            *("" if row[name] is None else _COLUMNS[name][1].format(row[name]) for name in names),
        ]
        for kind, row in table.items()
    ]
    return [["trials", *(_COLUMNS[name][0] for name in names)], *rows]


def table_text(table: dict[str, dict[str, Any]]) -> str:
    """Lay an error table out in columns."""
    rows = table_cells(table)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=True)])
        for row in rows
    )


def check_writable(path: Path | None) -> None:
    """Fail before long work, not after it."""
    if path is not None and (path.is_dir() or not path.parent.is_dir()):
        raise ValueError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
