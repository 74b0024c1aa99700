"""What the examples need beyond `built_site.py`, which runs them all."""

from pathlib import Path

import mne
import numpy as np
import pytest
from matplotlib import pyplot

from tests.helpers import real_data
from tests.manual import claims

ROOT = Path(__file__).parents[2]
SCRIPTS = [ROOT / "docs" / "tutorial.py", *sorted(ROOT.glob("examples/*.py"))]
REAL = ["hyperspectral", "imputation", "serology"]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_each_says_whose_data_it_has_and_shows_its_figures(script):
    text = script.read_text("utf-8")
    assert f"**The data are {'real' if script.stem in REAL else 'simulated'}" in text[:500]
    assert "\nplt.show()" in text
    assert hasattr(claims, script.stem)


@pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")
def test_the_eeg_example_on_the_real_data_of_the_readme(monkeypatch):
    data = np.load(real_data("eeg_motor.npz"))
    chosen, names = data["y"] >= 2, data["ch_names"].tolist()
    info = mne.create_info(names, 160, "eeg")
    simulation, _, analysis = (ROOT / "examples" / "eeg.py").read_text("utf-8").partition("# %%")
    found = {}
    exec(simulation, found)
    found |= {
        "epochs": mne.EpochsArray(1e-6 * data["X"][chosen], info, tmin=-0.5, verbose=False),
        "y": np.where(data["y"][chosen] == 2, "fists", "feet"),
        "runs": data["groups"][chosen],
        "names": names,
    }
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.close("all"))
    exec(analysis, found)
    assert found["result"].score >= 0.93
