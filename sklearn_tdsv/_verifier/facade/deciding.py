"""Decide attempts, streams and prompts."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from sklearn_tdsv._audio.decoding import MAX_RATE, check_rates
from sklearn_tdsv._base.validation import is_absent
from sklearn_tdsv._verifier.claims import read_claims
from sklearn_tdsv._verifier.facade.state import VerifierState
from sklearn_tdsv._verifier.hearing import hear_attempts
from sklearn_tdsv._verifier.identifying import identify
from sklearn_tdsv._verifier.judging import evidence_for
from sklearn_tdsv._verifier.listening import Enrolled, Listener, listen_to
from sklearn_tdsv._verifier.locating import cutting_engine, span_of
from sklearn_tdsv._verifier.names import canonical_name
from sklearn_tdsv._verifier.policy import Decision, Evidence, decide
from sklearn_tdsv._verifier.prompts import (
    LONGEST_PROMPT,
    draw_prompt,
    prompted_evidence,
    read_prompt,
)
from sklearn_tdsv._verifier.voiceprint import Voiceprint


class Deciding(VerifierState):
    """The verifier's methods that take attempts."""

    def verify(
        self, name: str | Voiceprint, audio: Any, free_speech: Any = None, *, prompt: Any = None
    ) -> Decision:
        """Decide one attempt.

        With the default engine the pass-phrase may lie anywhere in the recording, among other talk.

        Parameters
        ----------
        name : str or Voiceprint
            Who it claims to be. An unknown name is an error.
        audio : path, bytes, binary file, (samples, sample_rate) or Recording
            The pass-phrase.
        free_speech : audio, default=None
            A second utterance of any words, fused with the first as in Mporas et al. Check
            yourself that it says what you prompted.
        prompt : list of str, default=None
            From `make_prompt`. The recording must then hold these words and no others, in place of
            the pass-phrase. Use each prompt for one attempt only.

        Returns
        -------
        Decision
        """
        if prompt is None:
            evidence, spans = self._evidence(
                [audio], [name], None if is_absent(free_speech) else [free_speech]
            )
            return decide(evidence, self._threshold(), 0, spans[0])
        if not is_absent(free_speech):
            raise ValueError("Give a prompt or free_speech, not both.")
        with self._working():
            system = self._system()
            system.require_calibration()
            vocabulary = system.vocabulary(self._voiceprint_of(name))
            words = read_prompt(prompt, vocabulary)
            [heard] = hear_attempts(system.engine, [audio], cutting_engine(system))
            evidence = prompted_evidence(system, vocabulary, words, heard)
        return decide(evidence, self._threshold(), 0, span_of(heard))

    def make_prompt(self, name: str | Voiceprint, length: int = 5) -> list[str]:
        """Draw words for a person to say, so that no earlier recording of them can pass.

        The draw is by `secrets`. Prompts do not stop a cloned voice, or someone who splices
        recordings of single words as the prompt appears.

        Parameters
        ----------
        name : str or Voiceprint
            Someone who has been through `enroll_words`.
        length : int, default=5
            The number of words, from 2 to 20. It must allow at least 50 different prompts.

        Returns
        -------
        list of str
            Keep it on your side, for `verify`.
        """
        check_scalar(length, "length", Integral, min_val=2, max_val=LONGEST_PROMPT)
        with self._working():
            return draw_prompt(list(self._system().vocabulary(self._voiceprint_of(name))), length)

    def listen(
        self, chunks: Iterable[Any], sample_rate: int, people: Any = None
    ) -> Iterator[Decision]:
        """Follow a stream, and yield a decision whenever somebody says their pass-phrase.

        Only accepted ones come, nearly always within half a second of the phrase's end. Memory
        does not grow, and the size of the chunks changes nothing.

        Parameters
        ----------
        chunks : iterable of arrays
            Of shape (samples,) or (samples, channels); float, int16, int32 or uint8.
        sample_rate : int
            Their rate.
        people : list of str, or dict of str to Voiceprint, default=None
            Whom to listen for. By default everybody enrolled: a removal counts at once, and a new
            person within five seconds.

        Yields
        ------
        Decision
            With `name`, and `start` and `end` in seconds from the start of the stream.
        """
        self._validate_params()
        system, scanner = self._system(), self._scanner("listen")
        system.require_calibration()
        check_scalar(sample_rate, "sample_rate", Integral, min_val=1, max_val=MAX_RATE)
        working_rate = int(np.clip(sample_rate, *system.engine.rates))
        rates = sample_rate, working_rate, scanner.features.sample_rate_
        try:
            check_rates(*rates[:2])
        except ValueError as error:
            raise ValueError(f"The stream {error}.") from None
        if isinstance(chunks, str | bytes | os.PathLike) or not isinstance(chunks, Iterable):
            raise ValueError(
                "chunks must be an iterable of sample arrays; see `read_audio` for a file."
            )
        if isinstance(chunks, np.ndarray) and (chunks.ndim == 1 or chunks.shape[1] <= 2):
            chunks = [chunks]  # One recording, not chunks of one sample each.
        listener = Listener(
            system, scanner, self._chosen(people), working_rate, self.false_accept_rate
        )
        return listen_to(listener, chunks, rates, self._working)

    def _chosen(self, people: Any) -> Enrolled:
        """Check whom to `listen` for, and return how to look them up."""
        if people is None:
            return lambda names: self.roster_.with_phrase(
                self.roster_.names() if names is None else names
            )
        if isinstance(people, Mapping):
            given = {name: self._voiceprint_of(own) for name, own in people.items()}
            self._system().people(list(given.values()))
            return lambda names: given
        chosen = list(map(canonical_name, [people] if isinstance(people, str) else people))
        self._system().people(list(self.roster_.require(chosen).values()))
        return lambda names: self.roster_.with_phrase(chosen if names is None else names)

    def identify(self, audio: Any) -> str | None:
        """Find who is saying their pass-phrase, if anybody is.

        Each person with this phrase gives an impostor another chance, so the false accept rate
        is shared out among them. Among more than 100 people, the first call reads a summary of
        everybody, and each call then scores only the likeliest.

        Parameters
        ----------
        audio : path, bytes, binary file, (samples, sample_rate) or Recording
            The pass-phrase, which may lie among other talk as for `verify`.

        Returns
        -------
        str or None
            For where it was found, call `identify_decision`.
        """
        decision = self.identify_decision(audio)
        return None if decision is None else decision.name

    def identify_decision(self, audio: Any) -> Decision | None:
        """Do as `identify`, and return the whole decision.

        Parameters
        ----------
        audio : path, bytes, binary file, (samples, sample_rate) or Recording
            The pass-phrase.

        Returns
        -------
        Decision or None
            With `name`, `start` and `end`; None if nobody is accepted.
        """
        self._system().require_calibration()
        self._validate_params()
        with self._working():
            system = self._system()
            [heard] = hear_attempts(system.engine, [audio])
            return identify(system, self.roster_, heard, self.false_accept_rate)

    def score_trials(self, X: Any, claims: Any, free_speech: Any = None) -> np.ndarray:
        """Score many attempts as `verify` would; those from `threshold_` up are accepted.

        Parameters
        ----------
        X : sequence of audio
            One for each claim. Repeats of a path or an object are read once.
        claims : sequence of str or Voiceprint
            Who each claims to be.
        free_speech : sequence of audio, default=None
            A second utterance for each claim.

        Returns
        -------
        ndarray of shape (n_claims,)
        """
        return self._evidence(X, claims, free_speech)[0].scores

    def _evidence(self, X: Any, claims: Any, free_speech: Any) -> tuple[Evidence, np.ndarray]:
        with self._working():
            system = self._system()
            system.require_calibration()
            found = read_claims(system, self.roster_, X, claims, free_speech)
            return evidence_for(system, found)[0], found.spans
