"""The code that a GPU runs: on PyTorch's CPU build, on array-api-strict, and on a GPU if any."""

import sys

import array_api_strict
import numpy as np
import pytest

import multiway
from multiway._base import memory
from multiway._data import blocks, device
from tests.scale_cases import CASES, MODELS, SIZES, assert_same_default_model, assert_same_fit, data

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


@pytest.fixture
def cuda(torch):
    if not torch.cuda.is_available():
        pytest.skip("There is no CUDA GPU")
    return torch


@pytest.mark.parametrize(("name", "size"), CASES)
def test_a_tensor_is_fitted_where_it_lies(name, size, torch):
    assert_same_fit(name, size, lambda X: torch.tensor(X, requires_grad=True))


@pytest.mark.parametrize(("name", "size"), [("latent", "wide"), ("counts", "tall"), ("cp", "wide")])
def test_an_array_that_numpy_cannot_read(name, size):
    other = array_api_strict.Device("device1")
    assert_same_fit(name, size, lambda X: array_api_strict.asarray(X, device=other))


@pytest.mark.parametrize("name", ["cv", "cp cv"])
def test_a_search_uploads_x_once(name, torch, monkeypatch):
    uploads, from_numpy = [], torch.from_numpy
    monkeypatch.setattr(device, "check_device", lambda name: name and torch.device("cpu"))
    monkeypatch.setattr(device, "_free_cuda_bytes", lambda device: 1e9)
    monkeypatch.setattr(torch, "from_numpy", lambda a: uploads.append(a.dtype) or from_numpy(a))
    assert_same_fit(name, "wide", np.asarray, device="cuda")
    assert uploads == [np.float32]


def test_a_device_without_room_is_refused(torch, monkeypatch):
    monkeypatch.setattr(device, "check_device", torch.device)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(device, "_free_cuda_bytes", lambda device: 1000)
    with pytest.raises(MemoryError, match="on cuda needs about"):
        multiway.TraceNormRegressor(device="cuda").fit(*data("cp", "wide")[:2])


def test_without_a_gpu_the_error_says_so(torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(ValueError, match=r"device='cuda' cannot be used: .*CUDA"):
        multiway.CPRegressor(device="cuda").fit(*data("cp", "wide")[:2])


def test_without_pytorch_the_error_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        with pytest.raises(ImportError, match=r"multiway\[gpu\]"):
            device.check_device("cuda:1")


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="device must be None, 'cpu', 'cuda' or 'cuda:N'"):
        multiway.TraceNormRegressor(device="gpu").fit(*data("cp", "wide")[:2])


@pytest.mark.gpu
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", MODELS)
def test_on_a_gpu(name, size, cuda):
    assert_same_fit(name, size, np.asarray, device="cuda")
    assert_same_fit(name, size, lambda X: cuda.tensor(X, device="cuda"))


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "size"), CASES)
def test_a_cupy_array(name, size, cuda):
    assert_same_fit(name, size, pytest.importorskip("cupy").asarray)


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_default_model_multiplies_a_tensor_where_it_lies(place, is_held, torch, monkeypatch):
    if place == "cuda" and not torch.cuda.is_available():
        pytest.skip("There is no CUDA GPU")
    monkeypatch.setattr(blocks, "PANEL", blocks.PANEL if is_held else 100_000)
    assert_same_default_model(lambda X: torch.tensor(X, device=place))
