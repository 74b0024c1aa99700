"""Every public name has an example that runs, and the estimators describe all that they have."""

import doctest
import inspect
import re

import numpy as np
import pytest
from matplotlib import pyplot

import multiway
from docs._ext.reference import public_names
from tests.datasets.test_bci_iva import write_subject
from tests.datasets.test_cambridge import write_clip

PUBLIC = {name: item for items in public_names().values() for name, item in items.items()}
ESTIMATORS = [name for name in multiway.__all__ if re.search("Regressor|Classifier", name)]


def write_downloads(name, folder):
    """The loaders' data may not be shipped, so their examples read small files of that layout."""
    if name.endswith("load_bci_iva"):
        write_subject(folder)
    if name.endswith("load_cambridge_gestures"):
        for label in (0, 3):
            write_clip(folder, 1, label, 0, [10, 20, 30])


@pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")
@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_downloads(name, tmp_path / "downloads")
    item = PUBLIC[name]
    assert ">>> " in item.__doc__
    members = inspect.getmembers(item, inspect.isfunction) if inspect.isclass(item) else []
    methods = [member for _, member in members if member.__module__.startswith("multiway")]
    for text in (each.__doc__ or "" for each in [item, *methods]):
        assert "+SKIP" not in text
        # The reference tells its readers that examples take these two names for granted.
        known = {"np": np, item.__name__: item}
        test = doctest.DocTestParser().get_doctest(text, known, name, None, 0)
        assert not doctest.DocTestRunner(verbose=False).run(test).failed
    pyplot.close("all")


def entries(cls, section):
    """Return the text under each name of a section of a docstring."""
    body = re.search(rf"{section}\n-+\n(.*?)\n\n\w+\n-+\n", inspect.getdoc(cls), re.DOTALL)[1]
    found = re.findall(r"^(\w[\w, ]*?)(?: : .*)?$((?:\n+ .*)*)", body, re.MULTILINE)
    return {name: text for names, text in found for name in names.split(", ")}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_parameter_is_described(name):
    cls = getattr(multiway, name)
    assert set(entries(cls, "Parameters")) == set(cls().get_params())


@pytest.mark.parametrize("section", ["Parameters", "Attributes"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_pointer_to_another_class_ends_at_a_description(name, section):
    for entry in entries(getattr(multiway, name), section):
        trail = [name]
        while True:
            text = entries(getattr(multiway, trail[-1]), section)[entry]
            if not (pointer := re.search(rf"[Aa]s in `({'|'.join(ESTIMATORS)})`", text)):
                break
            assert pointer[1] not in trail
            trail.append(pointer[1])
