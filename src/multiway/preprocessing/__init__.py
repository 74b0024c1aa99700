"""Transformers that turn raw epochs and clips into tensor samples, and fill, mask or scale them."""

from multiway.preprocessing._band_covariances import BandCovariances
from multiway.preprocessing._frame_sampler import FrameSampler
from multiway.preprocessing._imputer import TensorImputer
from multiway.preprocessing._mask import Mask
from multiway.preprocessing._morlet import Morlet
from multiway.preprocessing._scaler import TensorScaler
from multiway.preprocessing._tangent_space import TangentSpace

__all__ = [
    "BandCovariances",
    "FrameSampler",
    "Mask",
    "Morlet",
    "TangentSpace",
    "TensorImputer",
    "TensorScaler",
]
