"""
Speaker models in a Pipeline
============================

From audio to log-likelihood ratios, with two of Larcher's layers and with all three.
"""

import matplotlib.pyplot as plt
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
    plots,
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

_, ax = plt.subplots(layout="constrained")
front = FrozenEstimator(features), FrozenEstimator(ubm)
for layers in ([MAPSpeakerModel()], [MAPSpeakerModel(), SCHMMPassphraseScorer()]):
    pipe = make_pipeline(*front, *layers).fit(files, models)
    print(
        f"{layers[-1]}: EER {abs(neg_eer_scorer(pipe, tests, truth)):.2%}, identified "
        f"{pipe.score(tests, truth):.1%}"
    )
    plots.TrialDetDisplay.from_estimator(pipe, tests, truth, ax=ax)
plt.savefig("pipeline.png")
