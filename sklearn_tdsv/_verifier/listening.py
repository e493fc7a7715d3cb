"""Follow a stream of audio, and decide each place in it that resembles somebody's pass-phrase."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import tee, zip_longest
from typing import Any

import numpy as np

from sklearn_tdsv._audio.decoding import checked_block, mixed_down, resampled
from sklearn_tdsv._base.batches import join_rows
from sklearn_tdsv._base.recording import Recording
from sklearn_tdsv._template.spotting import LEAST_SCORE, Scanner, Search, widened
from sklearn_tdsv._verifier.claims import make_claims
from sklearn_tdsv._verifier.hearing import hear
from sklearn_tdsv._verifier.judging import evidence_for
from sklearn_tdsv._verifier.locating import cut_out
from sklearn_tdsv._verifier.policy import Decision, Evidence, decide, pick_one
from sklearn_tdsv._verifier.system import System
from sklearn_tdsv._verifier.voiceprint import Voiceprint

# Audio is worked on in blocks of one size, so no result depends on the caller's chunks.
_BLOCK_SECONDS = 0.08
_MOST_CHANNELS = 8  # A chunk of one or two longer rows has a channel in each.
_BLOCKS_TO_FINISH = 7
_WAIT = 4  # Frames with no better end, after which a place is decided.
_HOLD = 15  # Frames after that in which only a better end is tried again.
_HOPEFUL = 0.7  # In deviates. Slower models run only if the first one's evidence exceeds this.
_REFRESH = 250  # Frames between looks at who is enrolled.

# Given names, or None for all, it returns those who are enrolled with a pass-phrase at this moment.
type Enrolled = Callable[[Collection[Any] | None], dict[Any, Voiceprint]]


def _blocks_of(chunks: Iterable[Any], own_rate: int) -> Iterator[np.ndarray]:
    """Cut a caller's chunks into blocks of (samples, channels), with silence after the last."""
    size, held = round(_BLOCK_SECONDS * own_rate), np.zeros((0, 1), np.float32)
    for number, chunk in enumerate(chunks):
        if isinstance(chunk, bytes | bytearray | memoryview) or np.ndim(chunk) not in (1, 2):
            raise ValueError(
                f"Chunk {number} is no array of samples; for bytes, see numpy.frombuffer."
            )
        if np.ndim(chunk) == 2 and len(chunk[:3]) in (1, 2) and np.shape(chunk)[1] > _MOST_CHANNELS:
            chunk = np.transpose(chunk)
        for start in range(0, len(chunk), size):
            try:
                more = checked_block(np.asarray(chunk[start : start + size]))
            except ValueError as error:
                raise ValueError(f"Chunk {number} {error}.") from None
            held = np.concatenate([held, more]) if len(held) else more
            if len(held) >= size:
                yield held[:size]
                held = held[size:]
            held = held.copy()  # An audio library may fill the same array again.
    yield held
    for _ in range(_BLOCKS_TO_FINISH):
        yield np.zeros((size, held.shape[1]), np.float32)


def listen_to(
    listener: Listener,
    chunks: Iterable[Any],
    rates: tuple[int, int, int],
    working: Callable[[], Any],
) -> Iterator[Decision]:
    """Yield what is accepted. `rates` are those of the chunks, the engine and the scanner."""
    copies = tee(mixed_down(filter(len, _blocks_of(chunks, rates[0]))))
    wide, for_scanner = (
        resampled(own, rates[0], rate) for own, rate in zip(copies, rates[1:], strict=True)
    )
    for samples, narrow in zip_longest(wide, for_scanner, fillvalue=np.zeros(0, np.float32)):
        with working():  # Never across a yield, where the caller may wait for anything.
            decision = listener.push(samples, narrow)
        if decision:
            yield decision


class Listener:
    """The last few seconds of a stream, and the best place that each person's phrase may end at."""

    def __init__(
        self,
        system: System,
        scanner: Scanner,
        enrolled: Enrolled,
        sample_rate: int,
        false_accept_rate: float,
    ) -> None:
        self._system, self._scanner, self._enrolled = system, scanner, enrolled
        self._sample_rate, self._false_accept_rate = sample_rate, false_accept_rate
        self._unread = np.zeros(scanner.context[0], np.float32)  # What its frames look back on.
        self._frames = scanner.whole(np.zeros(1, np.float32)).take(slice(0))
        self._samples, self._first_sample = np.zeros(0, np.float32), 0  # At the engine's rate.
        self._now = self._next_refresh = self._last_accepted = 0  # In frames of the whole stream.
        self._people: dict[Any, Voiceprint] = {}
        self._search: Search | None = None
        # For each person: the latest and the best score, where that ends, and if it is undecided.
        self._latest, self._peaks = np.zeros(0), np.zeros(0)
        self._ends, self._is_due = np.zeros(0, int), np.zeros(0, bool)

    def push(self, samples: np.ndarray, narrow: np.ndarray) -> Decision | None:
        """Take the next audio, at the engine's rate and at the scanner's; return any acceptance."""
        if self._now >= self._next_refresh:
            self._refresh()
        step, n_context = self._scanner.step, sum(self._scanner.context)
        self._samples = np.concatenate([self._samples, samples])
        self._unread = np.concatenate([self._unread, narrow])
        if (n_frames := (len(self._unread) - n_context) // step) < 1:
            return None
        frames = self._scanner.frames(self._unread[: n_context + n_frames * step])
        self._unread, self._now = self._unread[n_frames * step :], self._now + n_frames
        self._keep(frames)
        if self._search is None:
            return None
        scores = self._search.follow(frames)
        best = scores.max(axis=1)
        bar = np.where(
            self._is_due | (self._now < self._ends + _WAIT + _HOLD), self._peaks, LEAST_SCORE
        )
        is_peak = (best > bar) & (best > self._latest)
        self._peaks[is_peak], self._is_due[is_peak] = best[is_peak], True
        self._ends[is_peak] = self._now - n_frames + scores[is_peak].argmax(axis=1)
        self._latest = scores[:, -1]
        is_ripe = self._is_due & (self._now > self._ends + _WAIT)
        return self._decide(self._search, np.flatnonzero(is_ripe)) if is_ripe.any() else None

    def _refresh(self) -> None:
        self._next_refresh, people = self._now + _REFRESH, self._enrolled(None)
        if people != self._people:
            self._people, self._names = people, list(people)
            takes = [own.models[0].takes for own in self._system.people(list(people.values()))]
            self._search = Search(takes) if takes else None
            self._peaks, self._latest = np.full((2, len(takes)), LEAST_SCORE)
            self._ends, self._is_due = np.zeros(len(takes), int), np.zeros(len(takes), bool)

    def _keep(self, frames: Any) -> None:
        """Add frames, and drop the frames and samples that no place can reach back to."""
        n_kept = (self._search.reach if self._search else 0) + _WAIT + _HOLD + len(frames.weights)
        self._frames = join_rows([self._frames, frames]).take(slice(-n_kept, None))
        first = max(
            round((self._now - n_kept) * self._frame_seconds * self._sample_rate),
            self._first_sample,
        )
        self._samples, self._first_sample = self._samples[first - self._first_sample :], first

    @property
    def _frame_seconds(self) -> float:
        return self._scanner.step / self._scanner.features.sample_rate_

    def _evidence(self, people: list[Voiceprint], pieces: list[Recording]) -> Evidence:
        """Ask the first speaker model, and any slower ones only where there is hope."""

        def ask(system: System, rows: np.ndarray) -> Evidence:
            heard, positions = (
                hear(system.engine, [pieces[at] for at in rows]),
                np.arange(len(rows)),
            )
            claims = make_claims([people[at] for at in rows], heard, positions, positions)
            return evidence_for(system, claims)[0]

        evidence = ask(self._system.first, np.arange(len(people)))
        hopeful = np.flatnonzero(evidence.scores > _HOPEFUL)
        if self._system.first is not self._system and len(hopeful):
            for name, own in ask(self._system, hopeful).values.items():
                evidence.values[name][hopeful] = own
        return evidence

    def _decide(self, search: Search, ripe: np.ndarray) -> Decision | None:
        offset = self._now - len(self._frames.weights)
        # Whoever's phrase ends about here gives an impostor a chance, whether decided now or not.
        n_others = int(
            np.sum((self._peaks > LEAST_SCORE) & (self._now < self._ends + _WAIT + _HOLD))
        ) - len(ripe)
        self._is_due[ripe] = False
        current, places, pieces = self._enrolled([self._names[n] for n in ripe]), [], []
        for person in ripe.tolist():
            last = int(self._ends[person]) - offset
            first = search.start_of(person, self._frames, last)
            if self._names[person] in current and offset + (first + last) / 2 > self._last_accepted:
                places.append((self._names[person], offset + first, offset + last + 1))
                start, end = (
                    offset + np.array(widened(self._frames, first, last)) + (0, 1.5)
                ) * self._frame_seconds - self._first_sample / self._sample_rate
                pieces.append(cut_out(self._samples, self._sample_rate, start, end))
        if not places:
            return None
        evidence = self._evidence([current[name] for name, *_ in places], pieces)
        best, threshold = pick_one(evidence, self._false_accept_rate, n_others)
        if best is None:
            return None
        name, first, self._last_accepted = places[best]
        search.restart()  # No later place may reach back over this one.
        self._is_due[:] = False
        span = first * self._frame_seconds, self._last_accepted * self._frame_seconds
        return replace(decide(evidence, threshold, best, span), name=name)
