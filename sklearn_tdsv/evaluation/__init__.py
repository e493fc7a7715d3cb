"""Run a whole system on a protocol folder."""

from sklearn_tdsv.evaluation._error_table import error_table
from sklearn_tdsv.evaluation._evaluate import Evaluation, evaluate

__all__ = ["Evaluation", "error_table", "evaluate"]
