"""Run the `tdsv` command as ``python -m sklearn_tdsv``."""

from sklearn_tdsv.cli._main import run

run()
