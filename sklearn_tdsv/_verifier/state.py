"""Take a verifier apart into what its file holds, and put it together again."""

from typing import Any

from sklearn.pipeline import Pipeline

from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer
from sklearn_tdsv._template.learned_features import LearnedFeatures, make_analyser
from sklearn_tdsv._template.template_scorer import TemplateScorer
from sklearn_tdsv._verifier.model_file import BACKGROUND_ARRAYS, Contents


def contents_of(verifier: Any) -> Contents:
    """Collect the settings and arrays of a fitted verifier."""
    features, normalizer, scorer = verifier.front_end_[0], verifier.front_end_[1], verifier.scorer_
    settings = {
        "false_accept_rate": float(verifier.false_accept_rate),
        "false_reject_rate": verifier.false_reject_rate_,
        "sample_rate": verifier.sample_rate_,
        "band": features.analyser_.band,
        "n_phrase_components": features.phrase_projection_.shape[1],
        "phrase_weight": float(scorer.phrase_weight),
        "phrase_margin": float(scorer.phrase_margin),
    }
    fitted = vars(features) | vars(normalizer)
    background = {name: fitted[f"{name}_"] for name in BACKGROUND_ARRAYS}
    return Contents(
        settings, verifier.calibration_, background, verifier.known_phrases_, verifier._models()
    )


def restore(verifier: Any, contents: Contents) -> Any:
    """Fill a new verifier, check its settings, and return it."""
    settings = contents.settings
    audio = {"sample_rate": settings["sample_rate"], "band": tuple(settings["band"])}
    verifier.set_params(false_accept_rate=settings["false_accept_rate"], **audio)
    features = LearnedFeatures(**audio, n_phrase_components=settings["n_phrase_components"])
    normalizer = CodebookNormalizer()
    scorer = TemplateScorer(settings["phrase_weight"], settings["phrase_margin"])
    for estimator in (verifier, scorer):
        estimator._validate_params()
    features.analyser_ = make_analyser(*audio.values())
    for name, array in contents.background.items():
        setattr(normalizer if name.endswith("codes") else features, f"{name}_", array)
    verifier.front_end_ = Pipeline([("features", features), ("codebook", normalizer)])
    verifier.scorer_ = scorer.with_models(contents.models)
    verifier.calibration_, verifier.known_phrases_ = contents.calibration, contents.phrases
    verifier._false_rejects = {verifier.false_accept_rate: settings["false_reject_rate"]}
    return verifier
