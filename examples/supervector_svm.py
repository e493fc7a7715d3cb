"""
Supervectors and an SVM
=======================

Identify speakers with GMM supervectors and a support vector machine.
"""

from example_data import protocol_folder
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC

from sklearn_tdsv import CepstralFeatures, UBMTransformer
from sklearn_tdsv.datasets import load_protocol

protocol = load_protocol(protocol_folder(__doc__))
front_end = make_pipeline(CepstralFeatures(), UBMTransformer(n_components=32)).fit(
    protocol.background.audio
)

speaker_of = dict(zip(protocol.tests, protocol.test_speakers, strict=True))
supervectors = front_end.transform(list(speaker_of))  # Any stock estimator reads this as a table.
svm = make_pipeline(Normalizer(), SVC(kernel="linear", C=10))
accuracy = cross_val_score(svm, supervectors, list(speaker_of.values()), cv=3).mean()
print(
    f"{supervectors.shape[0]} supervectors of {supervectors.shape[1]} numbers: {accuracy:.1%} "
    "identified"
)
