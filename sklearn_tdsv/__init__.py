"""Text-dependent speaker verification as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use, so that `tdsv --help` imports neither scikit-learn nor Numba.
_SUBMODULES = ("datasets", "evaluation", "metrics", "plots")
_HOME_OF = {
    "Alignment": "_gmm.hmm",
    "AudioError": "_base.errors",
    "CepstralFeatures": "_audio.cepstral_features",
    "ClusteredScoreFusion": "_scores.fusion",
    "CodebookNormalizer": "_template.codebook_normalizer",
    "ConflictError": "_verifier.errors",
    "CosineScorer": "_embedding.cosine",
    "Decision": "_verifier.policy",
    "EmbeddedUtterance": "_template.spaces",
    "EnrollmentError": "_verifier.errors",
    "FrameWise": "_scores.frame_wise",
    "IVectorTransformer": "_gmm.ivector",
    "LLRCalibrator": "_scores.llr_calibrator",
    "LearnedFeatures": "_template.learned_features",
    "MAPSpeakerModel": "_gmm.map_model",
    "ModelFileError": "_verifier.errors",
    "PLDAScorer": "_embedding.plda",
    "PassphraseVerifier": "_verifier.verifier",
    "Recording": "_base.recording",
    "SCHMMPassphraseScorer": "_gmm.schmm",
    "ScoreNormalizer": "_scores.normalization",
    "SpeakerEmbeddings": "_embedding.speaker_embeddings",
    "SpeakerModel": "_base.speaker_model",
    "TakeReport": "_verifier.take_checks",
    "TemplateScorer": "_template.template_scorer",
    "Trial": "_scores.trials",
    "TrialScorer": "_scores.trial_scorer",
    "UBMTransformer": "_gmm.ubm",
    "UBMUtterances": "_gmm.ubm_utterances",
    "Utterance": "_base.utterance",
    "Voiceprint": "_verifier.voiceprint",
    "VoiceprintError": "_verifier.errors",
    "WhisperFeatures": "_embedding.whisper_features",
    "EnrollmentCondition": "_scores.conditions",
    "WarpScorer": "_template.warp_scorer",
    "make_engine": "_systems",
    "make_trials": "_scores.trials",
    "neg_eer_scorer": "metrics._scorers",
    "neg_min_dcf_scorer": "metrics._scorers",
    "read_audio": "_audio.decoding",
}
__all__ = list(_HOME_OF)

if TYPE_CHECKING:
    from sklearn_tdsv._audio.cepstral_features import CepstralFeatures as CepstralFeatures
    from sklearn_tdsv._audio.decoding import read_audio as read_audio
    from sklearn_tdsv._base.errors import AudioError as AudioError
    from sklearn_tdsv._base.recording import Recording as Recording
    from sklearn_tdsv._base.speaker_model import SpeakerModel as SpeakerModel
    from sklearn_tdsv._base.utterance import Utterance as Utterance
    from sklearn_tdsv._embedding.cosine import CosineScorer as CosineScorer
    from sklearn_tdsv._embedding.plda import PLDAScorer as PLDAScorer
    from sklearn_tdsv._embedding.speaker_embeddings import SpeakerEmbeddings as SpeakerEmbeddings
    from sklearn_tdsv._embedding.whisper_features import WhisperFeatures as WhisperFeatures
    from sklearn_tdsv._gmm.hmm import Alignment as Alignment
    from sklearn_tdsv._gmm.ivector import IVectorTransformer as IVectorTransformer
    from sklearn_tdsv._gmm.map_model import MAPSpeakerModel as MAPSpeakerModel
    from sklearn_tdsv._gmm.schmm import SCHMMPassphraseScorer as SCHMMPassphraseScorer
    from sklearn_tdsv._gmm.ubm import UBMTransformer as UBMTransformer
    from sklearn_tdsv._gmm.ubm_utterances import UBMUtterances as UBMUtterances
    from sklearn_tdsv._scores.conditions import EnrollmentCondition as EnrollmentCondition
    from sklearn_tdsv._scores.frame_wise import FrameWise as FrameWise
    from sklearn_tdsv._scores.fusion import ClusteredScoreFusion as ClusteredScoreFusion
    from sklearn_tdsv._scores.llr_calibrator import LLRCalibrator as LLRCalibrator
    from sklearn_tdsv._scores.normalization import ScoreNormalizer as ScoreNormalizer
    from sklearn_tdsv._scores.trial_scorer import TrialScorer as TrialScorer
    from sklearn_tdsv._scores.trials import Trial as Trial
    from sklearn_tdsv._scores.trials import make_trials as make_trials
    from sklearn_tdsv._systems import make_engine as make_engine
    from sklearn_tdsv._template.codebook_normalizer import CodebookNormalizer as CodebookNormalizer
    from sklearn_tdsv._template.learned_features import LearnedFeatures as LearnedFeatures
    from sklearn_tdsv._template.spaces import EmbeddedUtterance as EmbeddedUtterance
    from sklearn_tdsv._template.template_scorer import TemplateScorer as TemplateScorer
    from sklearn_tdsv._template.warp_scorer import WarpScorer as WarpScorer
    from sklearn_tdsv._verifier.errors import ConflictError as ConflictError
    from sklearn_tdsv._verifier.errors import EnrollmentError as EnrollmentError
    from sklearn_tdsv._verifier.errors import ModelFileError as ModelFileError
    from sklearn_tdsv._verifier.errors import VoiceprintError as VoiceprintError
    from sklearn_tdsv._verifier.policy import Decision as Decision
    from sklearn_tdsv._verifier.take_checks import TakeReport as TakeReport
    from sklearn_tdsv._verifier.verifier import PassphraseVerifier as PassphraseVerifier
    from sklearn_tdsv._verifier.voiceprint import Voiceprint as Voiceprint
    from sklearn_tdsv.metrics._scorers import neg_eer_scorer as neg_eer_scorer
    from sklearn_tdsv.metrics._scorers import neg_min_dcf_scorer as neg_min_dcf_scorer
else:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f"{__name__}.{name}")
        if name in _HOME_OF:
            return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_SUBMODULES, *_HOME_OF})
