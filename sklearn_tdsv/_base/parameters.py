"""Constraints on parameters. This is the package's only private scikit-learn import."""

from numbers import Integral, Real

from sklearn.utils._param_validation import HasMethods as HasMethods
from sklearn.utils._param_validation import Interval, StrOptions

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
