"""Estimators, trials and scorers: validation and the scikit-learn protocol."""
