"""The methods of a run, as paragraphs for a paper, and the sources that they cite."""

from __future__ import annotations

from multiway._workflow import summary
from multiway._workflow.records import Record
from multiway._workflow.score_text import group_name, leading, score_name
from multiway._workflow.steps import listed

_SOURCES = {
    "Barachant et al. 2012": "Barachant A, Bonnet S, Congedo M, Jutten C (2012). Multiclass "
    "brain-computer interface classification by Riemannian geometry. IEEE Transactions on "
    "Biomedical Engineering 59(4), 920-928.",
    "Gramfort et al. 2013": "Gramfort A, et al. (2013). MEG and EEG data analysis with MNE-Python. "
    "Frontiers in Neuroscience 7, 267.",
    "Haufe et al. 2014": "Haufe S, et al. (2014). On the interpretation of weight vectors of "
    "linear models in multivariate neuroimaging. NeuroImage 87, 96-110.",
    "Li et al. 2018": "Li X, Xu D, Zhou H, Li L (2018). Tucker tensor regression and neuroimaging "
    "analysis. Statistics in Biosciences 10(3), 520-545.",
    "Nadeau and Bengio 2003": "Nadeau C, Bengio Y (2003). Inference for the generalization error. "
    "Machine Learning 52(3), 239-281.",
    "Ojala and Garriga 2010": "Ojala M, Garriga GC (2010). Permutation tests for studying "
    "classifier performance. Journal of Machine Learning Research 11, 1833-1863.",
    "Pedregosa et al. 2011": "Pedregosa F, et al. (2011). Scikit-learn: machine learning in "
    "Python. Journal of Machine Learning Research 12, 2825-2830.",
    "Westfall and Young 1993": "Westfall PH, Young SS (1993). Resampling-Based Multiple Testing: "
    "Examples and Methods for p-Value Adjustment. Wiley.",
    "Wimalawarne et al. 2016": "Wimalawarne K, Tomioka R, Sugiyama M (2016). Theoretical and "
    "experimental analyses of tensor-based regression and classification. Neural Computation "
    "28(4), 686-715.",
    "Zhou et al. 2013": "Zhou H, Li L, Zhu H (2013). Tensor regression with applications in "
    "neuroimaging data analysis. Journal of the American Statistical Association 108(502), "
    "540-552.",
}
_LIBRARIES = {
    "python": "Python {}",
    "numpy": "NumPy {}",
    "scipy": "SciPy {}",
    "sklearn": "scikit-learn {} (Pedregosa et al. 2011)",
    "mne": "MNE-Python {}",
    "nibabel": "NiBabel {}",
}
_MOST_CLASSES = 6


def paragraphs(record: Record, *, has_pattern: bool) -> list[str]:
    """Return the handling of the data, the model, its validation and the software."""
    parts = [_data(record), _model(record), _validation(record), _reading(record, has_pattern)]
    return [" ".join(part) for part in [*parts, _software(record)] if part]


def references(texts: list[str]) -> list[str]:
    return [source for key, source in _SOURCES.items() if any(key in text for text in texts)]


def _data(record: Record) -> list[str]:
    data, model, found = record.get("data"), record.get("model") or {}, []
    if model.get("epochs"):
        found.append(f"With MNE-Python (Gramfort et al. 2013), the data were {model['epochs']}.")
    if data:
        found.append(f"The analysis used {summary.samples_text(data)}{_groups(data)}.")
        target, classes = summary.target_text(data), data["classes"] or {}
        if len(classes) > _MOST_CLASSES:
            found.append(f"The outcome, {target}, had {len(classes)} classes.")
        elif classes:
            each = listed([f"{name} (n = {count})" for name, count in classes.items()])
            found.append(f"The classes were {each}.")
        else:
            found.append(
                f"The {'outcomes were' if data.get('targets') else 'outcome was'} {target}."
            )
    if mask := model.get("mask"):
        found.append("A mask kept {n_kept:,} of the {n_entries:,} entries.".format(**mask))
    for place, step in enumerate(model.get("steps", ())):
        source = " (Barachant et al. 2012)" if "tangent space" in step else ""
        found.append(f"{'They were then' if place else 'The samples were'} {step}{source}.")
    return found


def _groups(data: Record) -> str:
    if data["groups"] is None:
        return ""
    return f", in {data['n_groups']} groups ({summary.column_text(data['groups'])})"


def _model(record: Record) -> list[str]:
    if not (model := record.get("model")):
        return []
    kind = f"a linear model with the {model['loss']} loss, whose coefficients"
    if model.get("blend"):
        found = [
            f"We fitted multiway's default model, {kind} are a weighted average of ridge "
            "regressions with a prior covariance along each mode. A higher-order singular value "
            "decomposition cut their ranks to the least that predicted as well."
            if model["blend"][0].get("method", "trace_norm") != "trace_norm"
            else f"We fitted {kind} are a weighted average of trace-norm fits.",
            f"The settings that tuning chose on all the samples were: {model['description']}.",
        ]
    elif model["norm"] is not None:
        found = [
            f"We fitted {kind} were penalised by the {summary.norm_text(model)} (Wimalawarne et "
            f"al. 2016), with a weight of {model['alpha']:.3g}."
        ]
    else:
        is_cp = model["estimator"].startswith("CP")
        form = "CP form (Zhou et al. 2013)" if is_cp else "Tucker form (Li et al. 2018)"
        found = [f"We fitted {kind} had the {form}, with a penalty of {model['alpha']:.3g}."]
    if model["l1_ratio"]:
        found.append(f"An l1 term had a share of {model['l1_ratio']:g} in the penalty.")
    if model["ridge"]:
        found.append(f"A ridge term had the weight {model['ridge']:g}.")
    if model.get("class_weight"):
        balanced = model["class_weight"] == "balanced"
        found.append(f"The classes had {'equal total' if balanced else 'given'} weights.")
    found.append(f"The coefficients had rank {summary.ranks_text(model)}.")
    if names := list(dict.fromkeys(term["name"] for term in model["covariates"])):
        found.append(f"The model was adjusted for {listed(names)}, without a penalty.")
    return found


def _validation(record: Record) -> list[str]:
    if not (score := record.get("score")):
        return []
    found = [_folds(record, score)]
    if choices := record.get("validation"):
        if choices["shuffle"]:
            found.append(f"The samples were shuffled first, with the seed {choices['seed']}.")
        has_steps = (record.get("model") or {}).get("steps")
        steps = "the preprocessing was fitted, and " if has_steps else ""
        found.append(
            f"Within each training part, {steps}"
            f"the model was tuned on up to {choices['inner_folds'] or 5} inner folds."
        )
    if score.get("interval") is not None:
        found.append(_interval(score))
    names = [row["model"] for row in score["models"]]
    if "flat" in names:
        found.append(
            "The flat model was a tuned ridge-penalised model of the vectorised samples, on the "
            "same folds."
        )
    if len(names) > 1:
        found.append(
            "Models were compared by a paired t-test over the folds, corrected for the overlap of "
            "their training parts (Nadeau and Bengio 2003)."
        )
    found.append(_result(score))
    if score.get("test"):
        found.append(
            f"A permutation test (Ojala and Garriga 2010) gave p = {score['p_value']:.3g}."
        )
        found.append(f"This {score['test']}")
    return found


def _result(score: Record) -> str:
    own, *others = leading(score)
    interval = f" (95% interval {own['interval']})" if own["interval"] else ""
    names = {"chance": "by chance", "flat": "for the flat model"}
    rest = [
        f"{row['value']} {names.get(row['name'], 'for the covariates alone')}" for row in others
    ]
    whose = (
        f" of {own['name']}, the best of {count}," if (count := score.get("n_candidates")) else ""
    )
    against = f", against {listed(rest)}" if rest else ""
    return f"The held-out {score_name(score)}{whose} was {own['value']}{interval}{against}."


def _folds(record: Record, score: Record) -> str:
    data = record.get("data") or {}
    column = data.get("groups") or "group"
    whole = f"each {'group' if column.isdecimal() else column}"
    if score.get("within_subjects"):
        count, unit = len(score["by_group"]), group_name(record)
        text = (
            f"Performance was estimated by cross-validation within each {unit} (n = {count}; "
            f"{score['n_folds']} folds in all), with models of its own"
        )
        return f"{text}, holding out {whole} whole." if data.get("groups") else f"{text}."
    text = f"Performance was estimated by cross-validation on {score['n_folds']} folds"
    if data.get("groups") or score.get("by_group"):
        return f"{text}, holding out {whole} whole."
    if "validation" not in record:
        return f"{text}."
    return f"{text}{', stratified by class' if data['classes'] else ' of consecutive samples'}."


def _interval(score: Record) -> str:
    name = score_name(score)
    if score["metric"] == "score":
        return "The score, from a function of our own, has a 95% interval."
    if score["within_subjects"]:
        return f"The {name} is the mean over the subjects, with a 95% interval from their variance."
    units = "groups" if score["by_group"] else "samples"
    floor = ", and is no narrower than Fisher's for a correlation" * (score["metric"] == "r2")
    return (
        f"The {name} is that of all the held-out predictions together. Its 95% interval is from a "
        f"jackknife over the {units}, or over the folds if that varied more, with the variance "
        f"doubled because folds share training samples{floor}. Chance is the score of the best "
        "constant guess."
    )


def _reading(record: Record, has_pattern: bool) -> list[str]:
    found = []
    if has_pattern:
        found.append("Coefficients were turned into activation patterns (Haufe et al. 2014).")
    if tests := record.get("significance"):
        modes = listed([test["mode"] for test in tests if test["mode"]])
        slices = f", and to each slice along {modes}," if modes else ""
        found.append(
            f"The relation of the outcome to each entry{slices} was tested against "
            f"{tests[0]['n_permutations']} shuffles. Step-down maxima controlled the family-wise "
            f"error{' within each of these families' if modes else ''} (Westfall and Young 1993)."
        )
    if any("low" in term for term in (record.get("model") or {}).get("covariates", ())):
        found.append(
            "The covariates' effects are from a regression of the outcome on them and on the "
            "model's held-out summary of the samples, with jackknife intervals."
        )
    return found


def _software(record: Record) -> list[str]:
    versions = record.get("versions", {})
    used = [text.format(versions[name]) for name, text in _LIBRARIES.items() if name in versions]
    rest = f", with {listed(used)}" if used else ""
    return [f"We used multiway {record['version']}{rest}."]
