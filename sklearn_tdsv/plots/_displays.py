"""The Display classes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from sklearn.metrics import DetCurveDisplay
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length

from sklearn_tdsv._gmm.hmm import Alignment
from sklearn_tdsv.metrics._measures import det_points, eer
from sklearn_tdsv.metrics._scorers import pooled_trials

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
_COLOURS = {
    "target": "#009E73",
    "impostor_known": "#D55E00",
    "impostor_unknown": "#0072B2",
    "wrong_phrase": "#CC79A7",
    "nontarget": "#D55E00",
}
_LINES = {"impostor_unknown": "--", "wrong_phrase": "-."}
_MOST_POINTS = 1500  # Of each kind in a scatter plot.


def _as_kinds(kinds: Any, scores: Any) -> np.ndarray:
    check_consistent_length(kinds, scores)
    kinds = np.asarray(kinds)
    return (
        np.where(kinds == 1, "target", "nontarget")
        if kinds.dtype.kind in "biuf"
        else kinds.astype(str)
    )


def _by_kind(kinds: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """List the kinds with targets last, so that they are drawn on top."""
    names = sorted(np.unique(kinds).tolist(), key=lambda name: name == "target")
    return [(name, kinds == name) for name in names]


class _Display:
    def _axes(self, ax: Any) -> Any:
        if ax is None:
            try:
                import matplotlib.pyplot as plt
            except ImportError as error:
                raise ImportError("Plots need the 'plot' extra, sklearn-tdsv[plot].") from error
            _, ax = plt.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        return ax


class TrialDetDisplay(_Display):
    """DET curves of the targets against each kind of non-target, with the EER marked.

    Parameters
    ----------
    kinds : array-like of shape (n_trials,)
        The kind of each trial, or target flags.
    scores : array-like of shape (n_trials,)
        Their scores.
    name : str, default=None
        The system's. Named systems on one axis get a colour each, and each kind a style of line.

    Attributes
    ----------
    curves_ : dict of str to sklearn.metrics.DetCurveDisplay
    eers_ : dict of str to float
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(self, kinds: Any, scores: Any, name: str | None = None) -> None:
        self.kinds, self.scores = _as_kinds(kinds, scores), np.asarray(scores, float)
        self.name = name

    @classmethod
    def from_predictions(
        cls, kinds: Any, scores: Any, *, name: str | None = None, ax: Any = None
    ) -> Self:
        """Make the display and `plot` it on `ax`, or on a new figure."""
        return cls(kinds, scores, name).plot(ax)

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, name: str | None = None, ax: Any = None
    ) -> Self:
        """Score trials or utterances as `neg_eer_scorer` does, and `plot` them under `name`."""
        is_target, scores = pooled_trials(estimator, X, y)
        kinds = [getattr(own, "kind", None) for own in X]
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        return cls(kinds if all(kinds) else is_target, scores, name or type(last).__name__).plot(ax)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax, is_target, name = self._axes(ax), self.kinds == "target", name or self.name
        self.curves_, self.eers_, colour = {}, {}, None
        others = [own for own in _by_kind(self.kinds) if own[0] != "target"]
        for kind, chosen in others:
            trials = is_target[chosen | is_target], self.scores[chosen | is_target]
            false_accept, miss = np.clip(det_points(*trials)[:2], 1e-6, 1 - 1e-6)
            self.eers_[kind] = rate = eer(*trials)
            label = kind if name is None else name + f", {kind}" * (len(others) > 1)
            style = (
                {"color": colour, "linestyle": _LINES.get(kind, "-")}
                if name
                else {"color": _COLOURS.get(kind)}
            )
            self.curves_[kind] = curve = DetCurveDisplay(fpr=false_accept, fnr=miss)
            label = label.replace("$", r"\$")  # Or Matplotlib would read it as mathematics.
            curve.plot(ax=ax, name=f"{label} (EER {rate:.2%})", curve_kwargs=style)
            colour = curve.line_.get_color()
            ax.plot(*ndtri([max(rate, 5e-4)] * 2), "o", color=colour, clip_on=False)
        ticks = np.array([0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6])
        limits = ndtri([5e-4, 0.7])
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(ndtri(ticks), [f"{100 * tick:g}" for tick in ticks])
        ax.plot(limits, limits, ":", color="grey", linewidth=1)
        ax.set(xlim=limits, ylim=limits, xlabel="False accepts (%)", ylabel="False rejects (%)")
        ax.grid(alpha=0.3)
        ax.legend(loc="upper right", fontsize="small")
        return self


class ScoreDistributionDisplay(_Display):
    """Histograms of the scores of each kind of trial, with the threshold.

    Parameters
    ----------
    kinds : array-like of shape (n_trials,)
        The kind of each trial, or target flags.
    scores : array-like of shape (n_trials,)
        Their scores.
    threshold : float, default=None
        Where to draw the line.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(self, kinds: Any, scores: Any, threshold: float | None = None) -> None:
        self.kinds, self.scores = _as_kinds(kinds, scores), np.asarray(scores, float)
        self.threshold = threshold

    @classmethod
    def from_predictions(
        cls, kinds: Any, scores: Any, *, threshold: float | None = None, ax: Any = None
    ) -> Self:
        """Make the display and `plot` it on `ax`, or on a new figure."""
        return cls(kinds, scores, threshold).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure. Far outliers are put in the end bins."""
        ax = self._axes(ax)
        low = np.quantile(self.scores, 0.002, method="higher")
        edges = np.histogram_bin_edges([low, self.scores.max()], 60)
        for name, chosen in _by_kind(self.kinds):
            scores = np.clip(self.scores[chosen], edges[0], edges[-1])
            label = f"{name} ({chosen.sum():,})"
            ax.hist(
                scores,
                edges,
                density=True,
                histtype="stepfilled",
                alpha=0.5,
                color=_COLOURS.get(name),
                label=label,
            )
        if self.threshold is not None:
            ax.axvline(
                self.threshold,
                color="black",
                linestyle="--",
                label=f"threshold ({self.threshold:.3f})",
            )
        ax.set(xlabel="Score", ylabel="Density")
        ax.legend(fontsize="small")
        return self


class AlignmentDisplay(_Display):
    """The Viterbi path over the lattice, with the forbidden zones hatched (Larcher's Figure 4).

    Parameters
    ----------
    alignment : Alignment
        From `SCHMMPassphraseScorer.align`.

    Attributes
    ----------
    line_ : matplotlib Line2D
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(self, alignment: Alignment) -> None:
        self.alignment = alignment

    @classmethod
    def from_estimator(cls, scorer: Any, utterance: Any, claim: Any, *, ax: Any = None) -> Self:
        """Align one utterance with the `scorer`'s model `claim`, and `plot` it."""
        return cls(scorer.align([utterance], [claim])[0]).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._axes(ax)
        states, emissions, frame_cuts, state_cuts = self.alignment
        n_frames, n_states = emissions.shape
        image = ax.imshow(
            emissions.T,
            origin="lower",
            aspect="auto",
            cmap="Blues",
            extent=(0, n_frames, 0, n_states),
        )
        ax.figure.colorbar(image, ax=ax, label="State log-likelihood over the GMM's")
        if len(frame_cuts) > 2:
            style = {
                "facecolor": (0.4, 0.4, 0.4, 0.35),
                "edgecolor": "0.4",
                "hatch": "//",
                "linewidth": 0,
            }
            for frames, (low, high) in zip(pairwise(frame_cuts), pairwise(state_cuts), strict=True):
                ax.fill_between(frames, 0, low, **style)
                zone = ax.fill_between(frames, high, n_states, **style)
            zone.set_label("forbidden by sync points")
        (self.line_,) = ax.step(
            np.arange(n_frames) + 0.5,
            states + 0.5,
            where="mid",
            color="#D55E00",
            label="Viterbi path",
        )
        ax.set(xlabel="Frame", ylabel="State", xlim=(0, n_frames), ylim=(0, n_states))
        ax.yaxis.get_major_locator().set_params(integer=True)
        ax.legend(loc="upper left", fontsize="small")
        return self


class FusionDisplay(_Display):
    """Trials in the plane of two scores, with the accepted region and the clusters' borders.

    Parameters
    ----------
    fusion : fitted ClusteredScoreFusion
        Or anything whose `decision_function` takes two score columns and accepts above 0.
    X : array-like of shape (n_trials, 2)
        The scores.
    kinds : array-like of shape (n_trials,)
        The kind of each trial, or target flags.
    score_names : (str, str), default=("Text-dependent score", "Text-independent score")
        The axis labels.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(
        self,
        fusion: Any,
        X: Any,
        kinds: Any,
        score_names: Sequence[str] = ("Text-dependent score", "Text-independent score"),
    ) -> None:
        self.fusion, self.X, self.kinds = fusion, np.asarray(X, float), _as_kinds(kinds, X)
        self.score_names = score_names
        if self.X.shape[1:] != (2,):
            raise ValueError(f"X must have two score columns; its shape is {self.X.shape}.")

    @classmethod
    def from_estimator(
        cls, fusion: Any, X: Any, kinds: Any, *, ax: Any = None, **options: Any
    ) -> Self:
        """Make the display and `plot` it on `ax`, or on a new figure."""
        return cls(fusion, X, kinds, **options).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._axes(ax)
        low, high = np.quantile(self.X, 0.002, axis=0, method="higher"), self.X.max(axis=0)
        margin = np.where(high > low, (high - low) / 20, 1)
        across, up = np.meshgrid(*np.linspace(low - margin, high + margin, 300).T)
        grid = np.column_stack([across.ravel(), up.ravel()])
        log_odds = self.fusion.decision_function(grid).reshape(across.shape)
        ax.contourf(across, up, log_odds, [0, np.inf], colors=_COLOURS["target"], alpha=0.15)
        ax.fill([], [], color=_COLOURS["target"], alpha=0.15, label="accepted")
        for name, chosen in _by_kind(self.kinds):
            points = self.X[chosen][:: -(-chosen.sum() // _MOST_POINTS)]
            ax.scatter(
                *points.T, s=7, alpha=0.6, linewidths=0, color=_COLOURS.get(name), label=name
            )
        centers = getattr(self.fusion, "cluster_centers_", np.zeros((0, 2)))
        if len(centers) > 1:
            clusters = self.fusion.predict_cluster(grid).reshape(across.shape)
            for cluster in np.unique(clusters):
                ax.contour(across, up, clusters == cluster, [0.5], colors="0.3", linewidths=0.6)
            ax.scatter(*centers.T, marker="x", color="black", label="cluster centres")
        ax.set(xlabel=self.score_names[0], ylabel=self.score_names[1])
        ax.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
        ax.legend(loc="upper left", fontsize="small")
        return self
