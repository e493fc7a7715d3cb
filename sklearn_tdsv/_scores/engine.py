"""Any pipeline from audio to scores, taken apart so that people can be enrolled once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from sklearn_tdsv._audio.front_end import HIGHEST_DEFAULT_RATE, FrontEnd
from sklearn_tdsv._base.errors import taken_from
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._base.speaker_model import SpeakerModel
from sklearn_tdsv._base.utterance import Utterance
from sklearn_tdsv._base.validation import Labels, as_utterances
from sklearn_tdsv._scores.conditions import EnrollmentCondition
from sklearn_tdsv._scores.pipelines import parts_of, unfrozen

# One recording, as an utterance from each front end of an engine; empty if it holds no speech.
type Speech = tuple[Utterance, ...]


class Chain(NamedTuple):
    """The steps from audio to a speaker model.

    `analysis` reads the audio, and is fitted once. `adaptation` holds the later steps, which are
    fitted again for held-out trials. `annotation` holds last steps that keep the frames as they
    are, such as a UBM; a voiceprint stores what comes before them.
    """

    analysis: list[Any]
    adaptation: list[Any]
    annotation: list[Any]

    @property
    def steps(self) -> list[Any]:
        """All the steps, in order."""
        return [*self.analysis, *self.adaptation, *self.annotation]


class Branch(NamedTuple):
    """One speaker model: its chain's number, `TrialScorer`'s `speech`, and its column's weight."""

    chain: int
    model: Any
    speech: str = "all"
    weight: float = 1.0


class RawScores(NamedTuple):
    """What an engine finds in some trials, before any calibration.

    `evidence` holds "voice", perhaps "phrase", and "joint" where there are second utterances: the
    voice evidence of both. It is NaN in a trial that has none. `faults` is what the speaker
    models' `explain` gave, `columns` the fusion's input, and `parts` the first model's scores.
    If that model can tell where an attempt `shares_sound` with the takes, and a fusion follows,
    the evidence also holds its own voice score as "first".
    """

    evidence: dict[str, np.ndarray]
    faults: dict[str, np.ndarray]
    columns: np.ndarray
    parts: np.ndarray
    shares_sound: np.ndarray


def _run(steps: list[Any], batch: Any) -> Any:
    for step in steps:
        batch = step.transform(batch)
    return batch


def _fit_steps(steps: list[Any], batch: Any, labels: Labels) -> list[Any]:
    """Fit copies of the steps that are not frozen, and return them all frozen."""
    fitted: list[Any] = []
    for step in steps:
        batch = _run(fitted[-1:], batch)
        if not isinstance(step, FrozenEstimator):
            speakers, phrases = (np.where(own < 0, np.nan, own) for own in labels[:2])
            more = {"phrases": phrases} if has_fit_parameter(step, "phrases") else {}
            step = FrozenEstimator(clone(step).fit(batch, speakers, **more))
        fitted.append(step)
    return fitted


def _thawed(part: Any) -> Any:
    """Return an unfitted copy of a frozen part that models the background, or else the part."""
    inner = unfrozen(part)
    if isinstance(inner, SpeakerModel):
        parameters = inner.get_params(deep=False).items()
        changed = {name: new for name, old in parameters if (new := _thawed(old)) is not old}
        return clone(inner).set_params(**changed) if changed or inner is not part else part
    return clone(inner) if inner is not part and hasattr(inner, "fingerprint_") else part


def _as_speech(batches: list[Any], sources: Sequence[Any]) -> list[Speech]:
    """Regroup the output of each chain by recording; a user's step may have dropped the mark."""
    return [
        tuple(
            own
            if own.free_speech == source.free_speech
            else replace(own, free_speech=source.free_speech)
            for own in speech
        )
        if all(map(len, speech))
        else ()
        for source, *speech in zip(sources, *map(as_utterances, batches), strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Engine:
    """Chains of steps, the speaker models after them, and perhaps a fusion of their scores.

    What is frozen is ready, and the rest has yet to be fitted. No method changes an engine.
    """

    chains: list[Chain]
    branches: list[Branch]
    fusion: Any = None

    @property
    def models(self) -> list[SpeakerModel]:
        """The speaker model of each branch."""
        return [unfrozen(branch.model) for branch in self.branches]

    @property
    def sample_rate(self) -> int | None:
        """The lowest rate that every front end accepts, if they tell."""
        steps = (step for chain in self.chains for step in chain.analysis)
        return max(
            (step.sample_rate_ for step in steps if hasattr(step, "sample_rate_")), default=None
        )

    @cached_property
    def rates(self) -> tuple[int, int]:
        """The least and the greatest rate worth decoding at, so that no front end hears less."""
        steps = (step for chain in self.chains for step in chain.analysis)
        highest, least = max(getattr(step, "highest_rate", 0) for step in steps), self.sample_rate
        return (least, max(least, highest)) if least else (0, HIGHEST_DEFAULT_RATE)

    @cached_property
    def reads_only_samples(self) -> bool:
        """Whether every chain begins with one of this package's front ends."""
        return all(isinstance(unfrozen(own.analysis[0]), FrontEnd) for own in self.chains)

    @property
    def first(self) -> Engine:
        """The engine of the first speaker model alone."""
        return Engine(self.chains[:1], self.branches[:1])

    @property
    def has_free_speech_branch(self) -> bool:
        """Whether a speaker model is enrolled from free speech, and scores a second utterance."""
        return any(branch.speech == "free" for branch in self.branches)

    @property
    def takes_second_utterance(self) -> bool:
        """Whether a second utterance can be scored."""
        is_alone = self.fusion is None
        return self.has_free_speech_branch or (
            is_alone and hasattr(self.models[0], "score_free_speech")
        )

    @property
    def is_ready(self) -> bool:
        """Whether nothing is left to learn from a background."""
        parts = [step for chain in self.chains for step in chain.steps]
        parts += [self.fusion] if self.fusion is not None else []
        return all(isinstance(part, FrozenEstimator) for part in parts) and all(
            isinstance(model, FrozenEstimator)
            or not model.needs_background(self.chains[chain].steps)
            for chain, model, *_ in self.branches
        )

    @property
    def known_tails(self) -> dict[str, np.ndarray]:
        """The speaker models' `known_tails`, for the evidence that no fusion replaces."""
        if self.fusion is None:
            return self.models[0].known_tails()
        # The quantile of a sum is at most the sum of the quantiles, for tails like these.
        tails = [own["phrase"] for model in self.models if "phrase" in (own := model.known_tails())]
        return {"phrase": np.sum(tails, axis=0)} if tails else {}

    def estimators(self) -> Iterator[Any]:
        """Yield every estimator in the engine."""
        for part in (
            *(step for own in self.chains for step in own.steps),
            *self.models,
            self.fusion,
        ):
            yield from parts_of(part, frozen_too=True)

    def thawed(self) -> Self | None:
        """Return the engine with its frozen UBMs, codebooks and speaker models to be fitted anew.

        None if it has none of them, or has a cohort, which is tied to the steps as they are.
        """
        if any(hasattr(model, "cohort") for model in self.models):
            return None
        chains = [
            Chain(own.analysis, *(list(map(_thawed, steps)) for steps in own[1:]))
            for own in self.chains
        ]
        branches = [own._replace(model=_thawed(own.model)) for own in self.branches]
        is_same = chains == self.chains and branches == self.branches
        return None if is_same else replace(self, chains=chains, branches=branches)

    def fit_analysis(self, recordings: list[Recording], labels: Labels) -> Self:
        """Fit the steps that read the audio."""
        chains = [
            own._replace(analysis=_fit_steps(own.analysis, recordings, labels))
            for own in self.chains
        ]
        return replace(self, chains=chains)

    def analyse(self, recordings: list[Recording]) -> list[Speech]:
        """Run the steps that read the audio."""
        first = as_utterances(_run(self.chains[0].analysis, recordings))
        spoken = np.flatnonzero(list(map(len, first)))  # The other front ends may refuse silence.
        if not len(spoken):
            return [()] * len(recordings)
        chosen = [recordings[at] for at in spoken]
        with taken_from(spoken):
            others = [_run(own.analysis, chosen) for own in self.chains[1:]]
        found = iter(_as_speech([[first[at] for at in spoken], *others], chosen))
        return [next(found) if len(own) else () for own in first]

    def fit_background(self, analysed: Sequence[Speech], labels: Labels) -> Self:
        """Fit the later steps and the speaker models, on what `analyse` returned."""
        spoken = np.flatnonzero([bool(speech) for speech in analysed])
        if not len(spoken):
            raise ValueError("The background holds no speech.")
        chains, branches, labels = [], list(self.branches), labels.take(spoken)
        for number, chain in enumerate(self.chains):
            batch, n_adapting = (
                [analysed[at][number] for at in spoken.tolist()],
                len(chain.adaptation),
            )
            steps = _fit_steps([*chain.adaptation, *chain.annotation], batch, labels)
            chains.append(Chain(chain.analysis, steps[:n_adapting], steps[n_adapting:]))
            for at, branch in enumerate(self.branches):
                if branch.chain == number:
                    model = _with_background(branch.model, chains[-1], batch, labels)
                    branches[at] = branch._replace(model=FrozenEstimator(model))
        return replace(self, chains=chains, branches=branches)

    def adapt(self, analysed: Sequence[Speech]) -> list[Speech]:
        """Run the later steps, up to the form that is enrolled and scored."""
        spoken = [speech for speech in analysed if speech]
        if not spoken:
            return list(analysed)
        batches = [
            _run(own.adaptation, [speech[n] for speech in spoken])
            for n, own in enumerate(self.chains)
        ]
        adapted = iter(_as_speech(batches, [speech[0] for speech in spoken]))
        return [speech and next(adapted) for speech in analysed]

    def fit_fusion(self, columns: np.ndarray, is_target: np.ndarray) -> Self:
        """Fit the fusion on the scores of held-out trials."""
        return replace(self, fusion=FrozenEstimator(clone(self.fusion).fit(columns, is_target)))

    def keep_for_enrollment(self, speech: Speech) -> Speech:
        """Drop what no speaker model needs of enrolled speech."""
        kept = list(speech)
        for number, utterance in enumerate(speech):
            readers = [
                model
                for branch, model in zip(self.branches, self.models, strict=True)
                if branch.chain == number and not _reads_only_length(model)
            ]
            if len(readers) == 1:  # Models on one chain may need different parts.
                kept[number] = readers[0].keep_for_enrollment(utterance)
        return tuple(kept)

    def enroll(self, people: Mapping[Any, Sequence[Speech]]) -> list[SpeakerModel]:
        """Return a scorer for each branch, with everybody enrolled who has speech for it."""
        scorers = []
        for branch, model in zip(self.branches, self.models, strict=True):
            chosen = [
                (label, speech[branch.chain])
                for label, own in people.items()
                for speech in own
                if branch.speech == "all" or speech[0].free_speech == (branch.speech == "free")
            ]
            scorers.append(model.with_models({}))
            if chosen:
                labels, utterances = map(list, zip(*chosen, strict=True))
                scorers[-1].enroll(_run(self.chains[branch.chain].annotation, utterances), labels)
        return scorers

    def score(
        self,
        scorers: list[SpeakerModel],
        claims: np.ndarray,
        speech: Sequence[Speech],
        test_of: np.ndarray,
        second_of: np.ndarray | None = None,
    ) -> RawScores:
        """Score trials whose speech is not empty; -1 in `second_of` is no second utterance.

        The fusion is not run, as it may have yet to learn from these scores; see `fuse`.
        """
        with_second = np.flatnonzero(second_of >= 0) if second_of is not None else np.zeros(0, int)
        columns = np.full((len(claims), len(scorers)), np.nan)
        voices, phrases, tables = [], [], []
        faults: dict[str, np.ndarray] = {}
        for n, (branch, scorer) in enumerate(zip(self.branches, scorers, strict=True)):
            if branch.speech != "free":
                tables.append(self._parts(branch, scorer, claims, speech, test_of))
                parts = scorer.name_parts(tables[-1])
                columns[:, n], found = branch.weight * scorer.combine(parts), scorer.evidence(parts)
                if scorer.is_evidence:
                    voices.append(found["voice"])
                if "phrase" in found:
                    phrases.append((found["phrase"], "phrase" in scorer.known_tails()))
                faults = scorer.explain(parts) | faults
            elif second_of is not None and len(with_second):
                table = self._parts(
                    branch, scorer, claims[with_second], speech, second_of[with_second]
                )
                columns[with_second, n] = branch.weight * scorer.combine(scorer.name_parts(table))
        evidence = {"voice": np.add.reduce(voices) / len(voices)}
        if phrases:  # Those with known tails are log-odds, and add up.
            known = [own for own, is_known in phrases if is_known]
            evidence["phrase"] = np.add.reduce(known) if known else phrases[0][0]
        shares_sound = np.zeros(len(claims), bool)
        first = scorers[0].innermost
        if hasattr(first, "shares_sound") and self.branches[0].speech != "free":
            shares_sound = first.shares_sound(scorers[0].name_parts(tables[0]))
            evidence |= {} if self.fusion is None else {"first": voices[0]}
        if second_of is not None:
            evidence["joint"] = np.full(len(claims), np.nan)
            if self.fusion is None and len(with_second):
                # With equal weights, since a background seldom has the trials to learn others.
                seconds = [speech[at][0] for at in second_of[with_second]]
                free = scorers[0].score_free_speech(seconds, claims[with_second].tolist())
                evidence["joint"][with_second] = voices[0][with_second] + free
        return RawScores(evidence, faults, columns, tables[0], shares_sound)

    def fuse(self, raw: RawScores) -> RawScores:
        """Put the fusion's score in the evidence, for the trials that have all of its columns."""
        is_whole = ~np.isnan(raw.columns).any(axis=1)
        if self.fusion is None or not is_whole.any():
            return raw
        fused, columns = np.full(len(is_whole), np.nan), raw.columns[is_whole]
        if hasattr(self.fusion, "decision_function"):
            fused[is_whole] = self.fusion.decision_function(columns)
        else:
            fused[is_whole] = logit(
                np.clip(self.fusion.predict_proba(columns)[:, 1], 1e-9, 1 - 1e-9)
            )
        name = "joint" if self.has_free_speech_branch else "voice"
        return raw._replace(evidence=raw.evidence | {name: fused})

    def repeats_phrase(
        self,
        scorers: list[SpeakerModel],
        claims: np.ndarray,
        speech: Sequence[Speech],
        of: np.ndarray,
    ) -> np.ndarray:
        """Tell which second utterances are the pass-phrase again, if a speaker model can."""
        for branch, scorer in zip(self.branches, scorers, strict=True):
            if branch.speech != "free" and hasattr(scorer.innermost, "repeats_phrase"):
                return scorer.innermost.repeats_phrase(
                    scorer.name_parts(self._parts(branch, scorer, claims, speech, of))
                )
        return np.zeros(len(claims), bool)

    def _parts(
        self,
        branch: Branch,
        scorer: SpeakerModel,
        claims: np.ndarray,
        speech: Sequence[Speech],
        of: np.ndarray,
    ) -> np.ndarray:
        used, position_of = np.unique(of, return_inverse=True)
        with taken_from(used):
            batch = _run(
                self.chains[branch.chain].annotation, [speech[at][branch.chain] for at in used]
            )
            return scorer.score_parts(batch, claims, position_of)


def _reads_only_length(model: SpeakerModel) -> bool:
    return isinstance(model, EnrollmentCondition) and model.name == "length"


def _with_background(
    model: Any, chain: Chain, batch: list[Utterance], labels: Labels
) -> SpeakerModel:
    """Return the speaker model with its background and nobody enrolled."""
    is_frozen, model = isinstance(model, FrozenEstimator), unfrozen(model)
    if is_frozen and hasattr(model, "front_end_"):
        return model.with_models({})
    if not model.needs_background(chain.steps):  # Then it only looks at the kind of input.
        batch, labels = batch[:1], labels.take(slice(1))
    speakers = [code if code >= 0 else None for code in labels.speakers]
    return clone(model).fit_background(
        _run([*chain.adaptation, *chain.annotation], batch), speakers
    )
