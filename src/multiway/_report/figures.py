"""Which figures a report has, and their images."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

from multiway import inspection, plot
from multiway._base.types import Floats
from multiway._base.warnings import warn
from multiway._data import products
from multiway._data.labelled import labelled
from multiway._estimators.pipelines import unwrap
from multiway._evaluation.along.result import EvaluationAlong
from multiway._evaluation.results import Comparison, Evaluation
from multiway._report.tables import scales_for
from multiway.inspection._export import Entries, entries_of, mirrored_modes, scaled_entries
from multiway.inspection._model import features
from multiway.inspection._scales import Scales
from multiway.plot._brain import image_modes
from multiway.plot._modes import MOST_VECTORS, leading_shares
from multiway.plot._scalp import is_on_scalp
from multiway.preprocessing import TensorScaler

_DPI = 130
# A class is rare if another has this many times its samples.
_RARE = 2
# Text stays text, so that it can be edited, and equal figures give equal files.
_VECTOR_STYLE: Any = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "multiway"}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


@dataclass(frozen=True)
class Image:
    """A figure that has been drawn."""

    title: str
    caption: str
    width: int
    """In the pixels of a web page."""
    png: str
    """In base 64."""
    vectors: dict[str, bytes]
    """The figure as "pdf" and "svg", if those were asked for."""
    scales: Scales | None = None


@dataclass(frozen=True)
class Drawing:
    """A figure that is yet to be drawn."""

    title: str
    caption: str
    draw: Callable[[], Figure | Axes]
    scales: Scales | None = None
    """Those of any weights or pattern in it, which the caption will tell."""

    def render(self, with_vectors: bool) -> Image | None:
        """Draw it. A figure that cannot be drawn is left out, with a warning."""
        users_figures, vectors = set(plt.get_fignums()), {}
        try:
            with plt.ioff():
                figure: Any = self.draw().figure
                png = base64.b64encode(_saved(figure, format="png", dpi=_DPI)).decode("ascii")
                # Laying a figure out takes longer than drawing it, and is now done.
                figure.set_layout_engine(None)
                for kind, metadata in _UNDATED.items() if with_vectors else ():
                    with plt.rc_context(_VECTOR_STYLE):
                        vectors[kind] = _saved(figure, format=kind, metadata=metadata, dpi=300)
        except (ValueError, ImportError, MemoryError) as error:
            warn(f"The report has no figure '{self.title}'. {error}")
            return None
        finally:
            for number in set(plt.get_fignums()) - users_figures:
                plt.close(number)
        caption, width = _with_scale(self.caption, self.scales), round(96 * figure.get_figwidth())
        return Image(self.title, caption, width, png, vectors, self.scales)


def _saved(figure: Figure, **options: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, **options)
    return content.getvalue()


def prediction_figures(evaluation: Evaluation, targets: Sequence[str]) -> Iterator[Drawing]:
    if evaluation.task == "survival":
        yield Drawing(
            "Risk groups",
            "Kaplan-Meier curves, with 95% bands, of the thirds of the samples by their held-out "
            "risk scores. Time counts from any landmark.",
            lambda: plot.risk_groups(evaluation),
        )
        return
    if evaluation.classes is None:
        names = list(targets) if len(targets) == evaluation.y[0].size else None
        yield Drawing(
            "Predicted against measured",
            "Each sample's held-out prediction. On the dotted line it equals the measurement.",
            lambda: plot.predictions(evaluation, names=names),
        )
        return
    caption = "Held-out samples, by their true and their predicted class."
    sizes = np.unique(evaluation.y, return_counts=True)[1]
    if sizes.max() > _RARE * sizes.min():
        caption += " A rare class may seldom be predicted, and yet be ranked well."
    yield Drawing("Confusion matrix", caption, lambda: plot.confusion(evaluation))
    if "roc_auc" in evaluation.measures:
        caption = "Hits against false alarms, at every threshold. Chance is dotted."
        yield Drawing("ROC curve", caption, lambda: plot.roc(evaluation))
    if evaluation.probabilities is not None:
        caption = "Probabilities that can be taken at their word lie on the dotted line."
        yield Drawing("Calibration", caption, lambda: plot.calibration(evaluation))


def group_figures(evaluation: Evaluation, score_name: str, column: str) -> Iterator[Drawing]:
    if any(np.isfinite(group.score) for group in evaluation.by_group.values()):
        named = replace(evaluation, scoring=score_name)
        caption = "The score of each group's held-out samples."
        yield Drawing("Scores by group", caption, lambda: plot.group_scores(named, name=column))


def comparison_figure(comparison: Comparison, score_name: str) -> Drawing:
    named = {name: replace(e, scoring=score_name) for name, e in comparison.evaluations.items()}
    caption = "Each model's held-out score, with its 95% interval."
    return Drawing(
        "Comparison", caption, lambda: plot.comparison(replace(comparison, evaluations=named))
    )


def along_figures(result: EvaluationAlong) -> Iterator[Drawing]:
    caption = "The held-out score of a model of each position alone, with its own 95% interval."
    if result.p_values is not None:
        what = "clusters, whose ends date nothing" if result.is_ordered else "positions"
        caption += f" Red marks the significant {what}."
    yield Drawing("Score at each position", caption, lambda: plot.scores_along(result))
    if result is not result.curve:
        caption = "Each row is one position's model, scored at every position."
        caption += " Significant pairs are outlined." * (result.p_values is not None)
        yield Drawing("Generalisation", caption, lambda: plot.generalisation(result))


def subject_figure(test: inspection.Significance, mode_names: Sequence[str]) -> Drawing:
    caption = (
        f"How each entry goes with the target within each of the {test.subjects}, in standard "
        "deviations of both. A general finding should show in most."
    )
    names = list(mode_names) or None
    title = f"Pattern of each {test.subjects[:-1]}"
    return Drawing(title, caption, lambda: plot.subject_patterns(test, mode_names=names))


def model_figures(
    model: BaseEstimator,
    mode_names: Sequence[str],
    X: object,
    design: dict[str, object],
    stability: Callable[[], inspection.Stability] | None,
) -> Iterator[Drawing]:
    """Yield the figures that suit a model's axes, in the report's order.

    The patterns need X, and its `design`: the covariates and the groups.
    """
    names, scales = list(mode_names) or None, scales_for(model, X, design.get("groups"))
    weights, pattern = scaled_entries(model, scales), None
    if X is not None:
        pattern = _pattern(model, X, design)
    sensors = [mode for mode, axis in enumerate(weights.axes) if is_on_scalp(axis)]
    anatomy = cache(lambda: _anatomy(model, X))

    def whole(entries: Entries) -> Figure:
        if image_modes(entries.axes) and find_spec("nilearn"):
            return plot.brain_slices(entries.as_array(), background=anatomy())
        return plot.coefficients(entries.as_array(), mode_names=names)

    if pattern is not None:
        caption = _pattern_caption(model, pattern)
        yield Drawing("Activation pattern", caption, lambda: whole(pattern), pattern.scales)
        if sensors:
            caption = "The activation pattern on the scalp, nose up. Size is not significance."
            yield Drawing(
                "Scalp maps", caption, lambda: plot.scalp_maps(pattern.as_array()), pattern.scales
            )
    edges = pattern or weights
    if mirrored_modes(edges):
        what = "coefficients" if pattern is None else "activation pattern"
        caption = f"The largest entries of the {what} off the diagonal. Size is not significance."
        yield Drawing(
            "Strongest edges",
            caption,
            lambda: plot.edges(edges.as_array(), mode_names=names),
            edges.scales,
        )
    caption = "The weight that the model gives each entry. A large one may only cancel noise."
    yield Drawing("Coefficients", caption, lambda: whole(weights), scales)
    caption = "The leading vectors of the weights along each mode. Their signs are arbitrary."
    yield Drawing(
        "Factors", caption, lambda: plot.factors(model, X=scales, mode_names=names), scales
    )
    if pattern is not None and sensors and len(weights.axes) > 1:
        yield from _component_maps(model, X, design, sensors, scales)
    if stability is not None:
        caption = (
            "How much of each vector comes back in refits to resamples. Chance is what one refit "
            "in ten to shuffled targets reaches."
        )
        if scales.per_sd and scales.slices:
            caption += " These vectors are of the weights in raw units, unlike the factors."
        yield Drawing("Stability", caption, lambda: plot.stability(stability()))


def _pattern(model: BaseEstimator, X: object, design: dict[str, object]) -> Entries | None:
    try:
        return entries_of(inspection.activation_pattern(model, X, **design))
    except (ValueError, MemoryError) as error:
        warn(f"The report has no figure 'Activation pattern'. {error}")
        return None


def _pattern_caption(model: BaseEstimator, pattern: Entries) -> str:
    caption = (
        "How each entry varies with the model's output (Haufe et al. 2014). Look here for where "
        "the signal is."
    )
    if pattern.output_name == "target":
        caption += " Each target is taken alone, so correlated targets have similar patterns."
    if pattern.output_name == "class":
        caption += " Each class is set against the others."
    if unwrap(model)[1].covariate_levels_:
        caption += " What the covariates explain is left out."
    return caption


def _with_scale(caption: str, scales: Scales | None) -> str:
    if scales is None:
        return caption
    note = scales.note or ("In raw units." if scales.sd is None else "")
    return f"{caption} {note}".strip()


def _component_maps(
    model: BaseEstimator, X: object, design: dict[str, Any], sensors: list[int], scales: Scales
) -> Iterator[Drawing]:
    # After `BandCovariances` a latent norm may use either of the two modes of channels.
    spectra = inspection.mode_spectra(model, X=scales)
    used = [mode for mode in sensors if spectra[mode].rank]
    if not used:
        return
    caption = "The activation pattern of each of the channels' factors. Its sign is arbitrary."
    if scales.per_sd:
        caption += " Per standard deviation (SD) of each channel."

    def draw() -> Figure:
        patterns: Any = inspection.mode_patterns(model, X, used[0], **design)
        # As many as the figure of the factors shows.
        count = min(MOST_VECTORS, len(leading_shares(spectra[used[0]])))
        return plot.scalp_maps(labelled(patterns[:, :count], patterns.labelling))

    yield Drawing("Scalp maps of the components", caption, draw)


def _anatomy(model: BaseEstimator, X: object) -> Floats | None:
    """Return the mean image, if it is one of intensities and so shows the brain."""
    means = [step.mean_ for step in unwrap(model)[0] if isinstance(step, TensorScaler)]
    if not means and X is not None:
        samples = features(model, X)
        total = samples.total(products.adjoint, np.ones((1, len(samples))))
        means = [total.reshape(samples.shape[1:])]
    return means[0] if means and means[0].min() > -0.05 * means[0].max() else None
