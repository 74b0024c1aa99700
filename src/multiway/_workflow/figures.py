"""Which figures a report has, and their images."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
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
from multiway._evaluation.comparison import Comparison
from multiway._workflow.records import Record
from multiway.inspection._export import entries_of, mirrored_modes
from multiway.inspection._model import effective_coefficients, features, model_axes
from multiway.plot._brain import image_modes
from multiway.plot._modes import MOST_VECTORS
from multiway.plot._sensors import is_on_scalp
from multiway.preprocessing import TensorScaler

_DPI = 130


@dataclass(frozen=True)
class Drawing:
    """A figure that is yet to be drawn."""

    title: str
    caption: str
    draw: Callable[[], Figure | Axes]

    def render(self) -> Record | None:
        """Return what the page needs. A figure that cannot be drawn is left out, with a warning."""
        image, users_own = io.BytesIO(), set(plt.get_fignums())
        try:
            with plt.ioff():
                figure: Any = self.draw().figure
                figure.savefig(image, format="png", dpi=_DPI)
        except (ValueError, ImportError, MemoryError) as error:
            warn(f"The report has no figure '{self.title}'. {error}")
            return None
        finally:
            for number in set(plt.get_fignums()) - users_own:
                plt.close(number)
        return {
            "title": self.title,
            "caption": self.caption,
            "width": round(96 * figure.get_figwidth()),
            "png": base64.b64encode(image.getvalue()).decode("ascii"),
        }


def model_figures(
    model: BaseEstimator,
    mode_names: Sequence[str],
    X: object,
    covariates: object,
    stability: Callable[[], inspection.Stability] | None,
    groups: object = None,
) -> Iterator[Drawing]:
    """Yield the figures that suit a model's axes, in the report's order. The patterns need X."""
    estimator, names = unwrap(model)[1], list(mode_names) or None
    yield from _entry_figures(model, names, X, {"covariates": covariates, "groups": groups})
    if stability is not None:
        yield Drawing(
            "Stability",
            "How much of each vector comes back in refits to resamples.",
            lambda: plot.stability(stability()),
        )
    yield Drawing(
        "Spectra",
        "The singular values of the coefficients along each mode. A few large ones mean that "
        "a few vectors describe that mode.",
        lambda: plot.spectra(model, mode_names=names),
    )
    yield Drawing(
        "Factors",
        "The leading vectors of each mode. The sign of a vector is arbitrary.",
        lambda: plot.factors(model, mode_names=names),
    )
    if hasattr(estimator, "cv_results_"):
        caption = (
            "The candidates' validation scores. The best one, having been chosen, is optimistic."
        )
        yield Drawing("Tuning", caption, lambda: plot.cv_curve(model))


def _entry_figures(
    model: BaseEstimator, names: list[str] | None, X: object, given: dict[str, object]
) -> Iterator[Drawing]:
    """Yield the coefficients and the pattern, and their views on the scalp or as edges."""
    axes = model_axes(model)
    coef = entries_of(model, effective_coefficients(model), "coefficient").as_array()
    pattern = cache(lambda: inspection.activation_pattern(model, X, **given))
    anatomy = cache(lambda: _anatomy(model, X))

    def whole(values: Floats) -> Figure:
        if image_modes(axes) and find_spec("nilearn"):
            return plot.brain_slices(values, background=anatomy())
        return plot.coefficients(values, mode_names=names)

    yield Drawing(
        "Coefficients", "The weight that the model gives each entry.", lambda: whole(coef)
    )
    edges, of = coef, "coefficients"
    if X is not None:
        adjusted = " What the covariates explain is left out."
        yield Drawing(
            "Activation pattern",
            "How each entry varies with the model's output (Haufe et al. 2014). Look here for "
            "where the signal is: a large coefficient may only cancel noise."
            + (adjusted if unwrap(model)[1].covariate_levels_ else ""),
            lambda: whole(pattern()),
        )
        # The drawing above reports what went wrong.
        with suppress(ValueError, MemoryError):
            edges, of = pattern(), "activation pattern"
    if X is not None and (sensors := [k for k, axis in enumerate(axes) if is_on_scalp(axis)]):
        yield Drawing(
            "Scalp maps",
            "The activation pattern on the scalp, nose up.",
            lambda: plot.scalp_maps(pattern()),
        )
        # After `BandCovariances` a latent norm may use either of the two modes of channels.
        spectra = inspection.mode_spectra(model)
        if len(axes) > 1 and (used := [mode for mode in sensors if spectra[mode].rank]):
            yield Drawing(
                "Scalp maps of the components",
                "The activation pattern of each leading vector of the channels. Its sign is "
                "arbitrary.",
                lambda: plot.scalp_maps(
                    _leading(inspection.mode_patterns(model, X, used[0], **given))
                ),
            )
    if mirrored_modes(entries_of(edges)):
        yield Drawing(
            "Strongest edges",
            f"The largest entries of the {of} off the diagonal. Size is not significance.",
            lambda: plot.edges(edges, mode_names=names),
        )


def _leading(patterns: Any) -> Floats:
    """Return as many components as the figure of the factors shows."""
    return labelled(patterns[:, :MOST_VECTORS], patterns.labelling)


def _anatomy(model: BaseEstimator, X: object) -> Floats | None:
    """Return the mean image, if it is one of intensities and so shows the brain."""
    means = [step.mean_ for step in unwrap(model)[0] if isinstance(step, TensorScaler)]
    if not means and X is not None:
        samples = features(model, X)
        total = samples.total(products.adjoint, np.ones((1, len(samples))))
        means = [total.reshape(samples.shape[1:])]
    return means[0] if means and means[0].min() > -0.05 * means[0].max() else None


def score_figure(result: Comparison) -> Drawing:
    caption = "Each model's mean score, and its score on each held-out fold."
    return Drawing("Comparison", caption, lambda: plot.comparison(result))
