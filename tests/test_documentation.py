"""The README, the docs and the examples run."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import soundfile

import sklearn_tdsv

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.fixture
def readers_folder(takes_of, protocol_folder, tmp_path, monkeypatch):
    """Work among the files that the pages mention."""
    monkeypatch.chdir(tmp_path)
    for name, take in zip(("a1", "a2", "a3", "attempt"), takes_of(0), strict=True):
        soundfile.write(f"{name}.wav", *take.source)
    shutil.copytree(protocol_folder, "protocol")
    for speaker in range(6):
        Path(f"recordings/{speaker}/phrase").mkdir(parents=True)
        for n, take in enumerate(takes_of(speaker)):
            soundfile.write(f"recordings/{speaker}/phrase/{n}.wav", *take.source)
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_in_the_docs(page, readers_folder):
    Path("page.py").write_text(code := "\n".join(blocks(page, "python")), "utf-8")
    if "distributed" in code:  # Its workers import the script again, which only a real one shows.
        subprocess.run([sys.executable, "page.py"], check=True)
    else:
        runpy.run_path("page.py", run_name="__main__")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name
)
def test_commands_in_the_docs(page, readers_folder, tdsv):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        status, _, errors = tdsv(*arguments)
        assert (program, status) == ("tdsv", 0), errors


EXAMPLES = {
    "voice_login": r"Alice: accepted.*phrase: rejected.*voice: rejected",
    "own_speaker_model": r"phrase: \d\.\d\d%.*accepted=True",
    "pipeline": r"SCHMMPassphraseScorer\(\): EER \d\.\d\d%",
    "supervector_svm": r"(9\d|100)\.\d% identified",
    "grid_search": r"Best EER \d\.\d\d%",
    "compare_systems": r"hilam: EER.*changes by -\d.*p = 0\.\d",
    "larcher_figures": r"lowers \d+% of.*constrained: \d+\.\d of 20 states",
    "larcher_table": r"(UNKNOWN( +\d+\.\d\d%){3}.*){2}",
    "mporas_tables": r"not speakers.*bayes_net.*fallback \| 0.*share no speaker.*bayes_net",
}


@pytest.mark.parametrize(
    "script", sorted({path.stem for path in (ROOT / "examples").glob("*.py")} - {"example_data"})
)
def test_examples(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(ROOT / "examples" / f"{script}.py", run_name="__main__")
    assert re.search(EXAMPLES[script], capsys.readouterr().out, re.DOTALL)


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"\w+", (ROOT / "docs/api.rst").read_text()))
    modules = (sklearn_tdsv, sklearn_tdsv.datasets, sklearn_tdsv.metrics, sklearn_tdsv.plots)
    assert {name for module in modules for name in module.__all__} <= listed
