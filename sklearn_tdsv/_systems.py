"""The named systems, as engines built from public parts."""

from collections.abc import Callable, Mapping
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline

from sklearn_tdsv._audio.cepstral_features import CepstralFeatures
from sklearn_tdsv._base.parameters import check_parameters
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._gmm.map_model import MAPSpeakerModel
from sklearn_tdsv._gmm.schmm import SCHMMPassphraseScorer
from sklearn_tdsv._gmm.ubm import UBMTransformer
from sklearn_tdsv._scores.fusion import ClusteredScoreFusion
from sklearn_tdsv._scores.trial_scorer import TrialScorer
from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer
from sklearn_tdsv._template.learned_features import LearnedFeatures
from sklearn_tdsv._template.template_scorer import TemplateScorer


def _default() -> Pipeline:
    return make_pipeline(LearnedFeatures(), CodebookNormalizer(), TemplateScorer())


def _larcher(features: str, model: SpeakerModel) -> Pipeline:
    return make_pipeline(FRONT_ENDS[features](), UBMTransformer(), model)


def _mporas(features: str) -> Pipeline:
    modes = [
        (name, TrialScorer(_larcher(features, MAPSpeakerModel()), speech))
        for name, speech in (("td", "passphrase"), ("ti", "free"))
    ]
    return Pipeline([("scores", FeatureUnion(modes)), ("fusion", ClusteredScoreFusion())])


FRONT_ENDS: dict[str, Any] = {
    "mfcc": CepstralFeatures,
    "larcher": CepstralFeatures.larcher,
    "mporas": CepstralFeatures.mporas,
}
SYSTEMS: dict[str, Callable[[str], Pipeline]] = {
    "default": lambda features: _default(),
    "gmm-ubm": lambda features: _larcher(features, MAPSpeakerModel()),
    "ebd": lambda features: _larcher(features, SCHMMPassphraseScorer(constrained=False)),
    "ebd-constrained": lambda features: _larcher(features, SCHMMPassphraseScorer()),
    "hilam": lambda features: _larcher(
        features, SCHMMPassphraseScorer(constrained=False, adapt_state_means=True)
    ),
    "mporas": lambda features: _mporas(features),
}


def default_features(system: str) -> str:
    """Name the front end that a paper's system has unless another is asked for."""
    return "mporas" if system == "mporas" else "mfcc"


def _parameter_owners(engine: Any) -> dict[str, Any]:
    """Return the estimator that has each parameter, by its path, leaving out the containers."""
    everything = engine.get_params() | {"": engine}
    owners = {path: everything[path.rpartition("__")[0]] for path in everything if path}
    containers = (Pipeline, FeatureUnion, FrozenEstimator, TrialScorer)
    return {path: owner for path, owner in owners.items() if not isinstance(owner, containers)}


def with_settings(engine: Any, settings: Mapping[str, Any]) -> Any:
    """Return an unfitted copy in which each setting reaches every parameter that it names."""
    engine = clone(engine)
    paths = _parameter_owners(engine)
    for name, value in settings.items():
        named = [path for path in paths if f"__{path}".endswith(f"__{name}")]
        if not named:
            known = ", ".join(sorted({path.rpartition("__")[2] for path in paths}))
            raise ValueError(f"This system has no parameter {name!r} to set. It has: {known}.")
        engine.set_params(**dict.fromkeys(named, value))
    for owner in set(paths.values()):
        check_parameters(owner)
    return engine


def make_engine(system: str = "default", features: str | None = None, **settings: Any) -> Pipeline:
    """Build a named system as an ordinary, unfitted Pipeline.

    Parameters
    ----------
    system : {"default", "gmm-ubm", "ebd", "ebd-constrained", "hilam", "mporas"}, default="default"
        The default system, one of the three in Larcher's Table 2, HiLAM, or Mporas's two engines
        with the clustered fusion.
    features : {"mfcc", "larcher", "mporas"}, default=None
        The front end of a paper's system; by default "mporas" for his, and otherwise "mfcc".
    **settings : dict
        Parameters by their own names, such as ``n_states=15``. A name sets every step that has
        it; the end of a longer path, such as ``ubmtransformer__n_top``, sets fewer.

    Returns
    -------
    Pipeline
        For `evaluate`, `PassphraseVerifier` or a search.

    Examples
    --------
    >>> make_engine("ebd", n_states=15)[-1]
    SCHMMPassphraseScorer(constrained=False, n_states=15)
    """
    if system not in SYSTEMS or features not in (None, *FRONT_ENDS):
        raise ValueError(
            f"system must be one of {tuple(SYSTEMS)}, and features one of {tuple(FRONT_ENDS)}."
        )
    if features and system == "default":
        raise ValueError("features has no use with the default system, which learns its own.")
    return with_settings(SYSTEMS[system](features or default_features(system)), settings)
