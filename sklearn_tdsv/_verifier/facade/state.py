"""What all of a verifier's methods share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sklearn_tdsv._base.blas import single_threaded_blas
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.threads import default_jobs
from sklearn_tdsv._base.validation import Labels
from sklearn_tdsv._scores.engine_parsing import parse_engine
from sklearn_tdsv._template.spotting import Scanner
from sklearn_tdsv._verifier.locating import scanner_of
from sklearn_tdsv._verifier.names import canonical_name
from sklearn_tdsv._verifier.policy import threshold_for
from sklearn_tdsv._verifier.roster import Roster
from sklearn_tdsv._verifier.system import System, name_background
from sklearn_tdsv._verifier.voiceprint import Voiceprint

_starting = threading.Lock()


class VerifierState(BaseEstimator):
    """A system, the people enrolled in it, and the settings that every call obeys."""

    system_: System
    roster_: Roster
    false_accept_rate: float
    engine: Any
    n_jobs: int | None

    def __sklearn_is_fitted__(self) -> bool:
        return "system_" in vars(self)

    def _system(self) -> System:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                "This verifier has no background. Call `fit`, or start from `pretrained`."
            )
        return self.system_.current()

    def _threshold(self) -> float:
        if not (isinstance(self.false_accept_rate, float) and 0 < self.false_accept_rate < 1):
            self._validate_params()  # It takes as long as a tenth of a `verify`.
        return threshold_for(self.false_accept_rate)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with single_threaded_blas(), default_jobs(self.n_jobs):
            yield

    def _start_fitted_engine(self, recordings: list[Recording]) -> None:
        """Take an engine that has nothing left to learn as it is. It only looks at the audio."""
        with _starting:
            if self.engine is not None and not self.__sklearn_is_fitted__():
                engine, labels = (
                    parse_engine(self.engine, keep_fitted=True),
                    Labels.of(len(recordings)),
                )
                if engine.is_ready:
                    engine = engine.fit_background(engine.analyse(recordings), labels)
                    self.roster_, self.system_ = Roster(), System(engine, name_background(engine))

    def _voiceprint_of(self, name: str | Voiceprint) -> Voiceprint:
        self._system()
        if isinstance(name, Voiceprint):
            return name
        return self.roster_.require([name := canonical_name(name)])[name]

    def _scanner(self, feature: str) -> Scanner:
        if (scanner := scanner_of(self._system().engine)) is None:
            raise ValueError(
                f"{feature} needs an engine that begins as the default one does, "
                "with LearnedFeatures and TemplateScorer."
            )
        return scanner
