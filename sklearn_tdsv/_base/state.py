"""What a fitted estimator consists of, beside its parameters."""

from typing import Any

_ENROLLED = ("models_", "classes_")


def stored_state(estimator: Any) -> dict[str, Any]:
    """Return the attributes that the estimator says it stores; none if it is not fitted."""
    state, names = vars(estimator), estimator.stored_attributes
    if names is None:
        names = sorted(state.keys() - {*estimator.get_params(deep=False), *_ENROLLED})
    # scikit-learn records the column names of a data frame, and warns if they go missing.
    return {name: state[name] for name in (*names, "feature_names_in_") if name in state}
