"""Run a whole system on a protocol folder."""

from sklearn_tdsv.evaluation._error_table import compare_systems, error_table, error_tables_by
from sklearn_tdsv.evaluation._evaluate import Evaluation, evaluate

__all__ = ["Evaluation", "compare_systems", "error_table", "error_tables_by", "evaluate"]
