"""Speaker models in a Pipeline, from audio to log-likelihood ratios."""

import numpy as np
from example_data import protocol_folder
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sklearn_tdsv import (
    CepstralFeatures,
    MAPSpeakerModel,
    SCHMMPassphraseScorer,
    UBMTransformer,
    neg_eer_scorer,
)
from sklearn_tdsv.datasets import load_protocol

protocol = load_protocol(protocol_folder(__doc__))
features = CepstralFeatures().fit(protocol.background.audio)
ubm = UBMTransformer(n_components=64).fit(features.transform(protocol.background.audio))

# One label a model: a speaker with a pass-phrase. Each test is tried against every model.
files, models = zip(
    *(
        (own, name)
        for name, speech in protocol.models.items()
        for own in speech
        if not own.free_speech
    ),
    strict=True,
)
targets = np.flatnonzero(protocol.kinds == "target")
tests, truth = [protocol.tests[at] for at in targets], protocol.claims[targets]

for last in (MAPSpeakerModel(), SCHMMPassphraseScorer()):
    pipe = make_pipeline(FrozenEstimator(features), FrozenEstimator(ubm), last).fit(files, models)
    print(
        f"{last}: EER {abs(neg_eer_scorer(pipe, tests, truth)):.2%}, identified "
        f"{pipe.score(tests, truth):.1%}"
    )
