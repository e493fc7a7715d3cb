"""Text-dependent speaker verification as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `tdsv --help` imports neither scikit-learn nor Numba.
_SUBMODULES = ("datasets", "evaluation", "metrics", "plots")
_HOME_OF = {
    "Alignment": "core.hmm",
    "AudioError": "core.audio",
    "CepstralFeatures": "estimators.cepstral",
    "ClusteredScoreFusion": "estimators.fusion",
    "CodebookNormalizer": "estimators.learned",
    "Decision": "verifier.verifier",
    "EmbeddedUtterance": "core.templates",
    "EnrollmentError": "verifier.enrollment",
    "LLRCalibrator": "estimators.calibration",
    "LearnedFeatures": "estimators.learned",
    "MAPSpeakerModel": "estimators.map_model",
    "ModelFileError": "verifier.model_file",
    "PassphraseVerifier": "verifier.verifier",
    "Recording": "core.audio",
    "SCHMMPassphraseScorer": "estimators.schmm",
    "ScoreNormalizer": "estimators.normalization",
    "TemplateScorer": "estimators.template_scorer",
    "Trial": "estimators.trials",
    "TrialScorer": "estimators.trial_scorer",
    "UBMTransformer": "estimators.ubm",
    "UBMUtterances": "estimators.utterances",
    "Utterance": "estimators.utterances",
    "make_trials": "estimators.trials",
    "neg_eer_scorer": "estimators.scorers",
    "neg_min_dcf_scorer": "estimators.scorers",
    "read_audio": "core.audio",
}
__all__ = list(_HOME_OF)

if TYPE_CHECKING:
    from sklearn_tdsv.core.audio import AudioError as AudioError
    from sklearn_tdsv.core.audio import Recording as Recording
    from sklearn_tdsv.core.audio import read_audio as read_audio
    from sklearn_tdsv.core.hmm import Alignment as Alignment
    from sklearn_tdsv.core.templates import EmbeddedUtterance as EmbeddedUtterance
    from sklearn_tdsv.estimators.calibration import LLRCalibrator as LLRCalibrator
    from sklearn_tdsv.estimators.cepstral import CepstralFeatures as CepstralFeatures
    from sklearn_tdsv.estimators.fusion import ClusteredScoreFusion as ClusteredScoreFusion
    from sklearn_tdsv.estimators.learned import CodebookNormalizer as CodebookNormalizer
    from sklearn_tdsv.estimators.learned import LearnedFeatures as LearnedFeatures
    from sklearn_tdsv.estimators.map_model import MAPSpeakerModel as MAPSpeakerModel
    from sklearn_tdsv.estimators.normalization import ScoreNormalizer as ScoreNormalizer
    from sklearn_tdsv.estimators.schmm import SCHMMPassphraseScorer as SCHMMPassphraseScorer
    from sklearn_tdsv.estimators.scorers import neg_eer_scorer as neg_eer_scorer
    from sklearn_tdsv.estimators.scorers import neg_min_dcf_scorer as neg_min_dcf_scorer
    from sklearn_tdsv.estimators.template_scorer import TemplateScorer as TemplateScorer
    from sklearn_tdsv.estimators.trial_scorer import TrialScorer as TrialScorer
    from sklearn_tdsv.estimators.trials import Trial as Trial
    from sklearn_tdsv.estimators.trials import make_trials as make_trials
    from sklearn_tdsv.estimators.ubm import UBMTransformer as UBMTransformer
    from sklearn_tdsv.estimators.utterances import UBMUtterances as UBMUtterances
    from sklearn_tdsv.estimators.utterances import Utterance as Utterance
    from sklearn_tdsv.verifier.enrollment import EnrollmentError as EnrollmentError
    from sklearn_tdsv.verifier.model_file import ModelFileError as ModelFileError
    from sklearn_tdsv.verifier.verifier import Decision as Decision
    from sklearn_tdsv.verifier.verifier import PassphraseVerifier as PassphraseVerifier
else:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f"{__name__}.{name}")
        if name in _HOME_OF:
            return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_SUBMODULES, *_HOME_OF})
