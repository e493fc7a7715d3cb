"""Constraints on parameters. This is the package's only private scikit-learn import."""

from numbers import Integral, Real
from typing import Any

from sklearn.utils._param_validation import HasMethods as HasMethods
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

COUNT = Interval(Integral, 1, None, closed="left")
WHOLE = Interval(Integral, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="both")
PROBABILITY = Interval(Real, 0, 1, closed="neither")
N_JOBS = [COUNT, Interval(Integral, None, -1, closed="right"), None]


def one_of(*names: str) -> StrOptions:
    """Allow these strings."""
    return StrOptions(set(names))


def between(low: int, high: int) -> Interval:
    """Allow the integers from `low` to `high`."""
    return Interval(Integral, low, high, closed="both")


def check_parameters(estimator: Any) -> None:
    """Hold another estimator's parameters to its constraints, without fitting it."""
    constraints = getattr(estimator, "_parameter_constraints", {})
    validate_parameter_constraints(
        constraints, estimator.get_params(deep=False), type(estimator).__name__
    )


SAMPLE_RATE = [between(4000, 192_000), None]
