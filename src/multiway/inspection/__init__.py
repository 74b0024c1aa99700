"""Reading a fitted model: its subspaces, its activation patterns and their stability."""

from multiway.inspection._effects import covariate_effects
from multiway.inspection._export import to_frame, to_xarray
from multiway.inspection._outliers import OutlierDetector
from multiway.inspection._overlap import OverlapDetector
from multiway.inspection._patterns import activation_pattern, mode_patterns
from multiway.inspection._significance import Significance, significance
from multiway.inspection._spectra import ModeSpectrum, mode_spectra
from multiway.inspection._stability import Stability, stability

__all__ = [
    "ModeSpectrum",
    "OutlierDetector",
    "OverlapDetector",
    "Significance",
    "Stability",
    "activation_pattern",
    "covariate_effects",
    "mode_patterns",
    "mode_spectra",
    "significance",
    "stability",
    "to_frame",
    "to_xarray",
]
