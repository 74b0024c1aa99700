"""The methods of a run, as paragraphs for a paper, and the sources that they cite."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from multiway._base.names import listed
from multiway._evaluation.along.null import OWN_POSITION
from multiway._evaluation.formatting import estimate_text, metric_name, value_text
from multiway._fitting.blend.target import Method
from multiway._report import score_text, signal_text, summary
from multiway._report.describe_model import is_of_ridges
from multiway._report.model_record import (
    DefaultModelSummary,
    FactorSummary,
    ModelSummary,
    StackSummary,
    TraceNormSummary,
)
from multiway._report.record import Along, DataSummary, Finding, Record, Score
from multiway._report.sources import SOURCES
from multiway._report.standing import Standing, of_targets, overall
from multiway._solvers.priors.constants import FAR
from multiway.inspection._scales import Scales

_VIEWS = {
    "linear": "the samples themselves, under multiway's default model",
    "shapes": "the share of each channel's smoothed values, slopes and bends above five quantiles",
    "covariance": "the channels' covariance in bands of frequencies, in the tangent space at its "
    "arithmetic mean, after shrinking by 0.1 towards that",
    "spectrum": "the log power spectrum of each sample's differenced and whitened channels",
    "kernel": "the similarity to training samples in the other views' most relevant entries",
}
_LEVELLED = {
    "classes": "Because the folds differed in their class shares, training samples were left out "
    "at random until all training parts had the same shares.",
    "numbers": "Because the folds differed in their mean outcome, each one's predictions were "
    "moved by the gap between the study's mean and its training mean, times the slope of its "
    "training errors on the outcome.",
}
_NAMED_MODELS = {
    "cox": ("a proportional hazards model with Breslow's rule for ties", "Cox 1972"),
    "ordinal": ("a cumulative logit model", "McCullagh 1980"),
}
_FACTOR_FORMS = {"cp": ("CP", "Zhou et al. 2013"), "tucker": ("Tucker", "Li et al. 2018")}
_LIBRARIES = {
    "python": "Python",
    "numpy": "NumPy",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "mne": "MNE-Python",
    "nibabel": "NiBabel",
}
_MOST_CLASSES = _MOST_TARGETS = 6


class Methods:
    """`paragraphs` on the data, model, validation and software, and their `references`."""

    def __init__(self, record: Record, drawn: Sequence[Scales]) -> None:
        """`drawn` are the scales of the weights and patterns that the figures show."""
        self._record, self._cited = record, set[str]()
        parts = [
            self._data(),
            self._model(record.model) if record.model else (),
            self._validation(record.score) if record.score else (),
            self._along(record.along) if record.along else (),
            [*self._figures(drawn), *self._tests()],
            self._software(),
        ]
        self.paragraphs = list(filter(None, map(" ".join, parts)))
        self.references = [source for key, source in SOURCES.items() if key in self._cited]

    def _cite(self, key: str | None) -> str:
        if key is None:
            return ""
        self._cited.add(key)
        return f" ({key})"

    def _data(self) -> Iterator[str]:
        data, model = self._record.data, self._record.model or self._record.preparation
        if model and model.epochs:
            source = self._cite("Gramfort et al. 2013")
            yield f"With MNE-Python{source}, the data were {model.epochs}."
        if data:
            groups = ""
            if data.groups is not None:
                groups = f", in {data.n_groups} groups ({summary.column_text(data.groups)})"
            yield f"The analysis used {summary.samples_text(data)}{groups}."
            target = summary.target_text(data)
            if data.n_events is not None:
                yield from _survival(data)
            elif not data.classes:
                yield f"The {'outcomes were' if data.targets else 'outcome was'} {target}."
            elif len(data.classes) > _MOST_CLASSES:
                yield f"The outcome, {target}, had {len(data.classes)} classes."
            else:
                each = listed(f"{name} (n = {count})" for name, count in data.classes.items())
                kind = "grades, from the lowest," if data.task == "ordinal" else "classes"
                yield f"The {kind} were {each}."
            if data.long_steps:
                yield f"The samples came from a long table, in which we {listed(data.long_steps)}."
        if model and model.mask:
            yield f"A mask kept {model.mask.n_kept:,} of the {model.mask.n_entries:,} entries."
        for place, step in enumerate(model.steps if model else ()):
            start = "They were then" if place else "The samples were"
            yield f"{start} {step.text}{self._cite(step.source)}."
            if step.difference:
                yield step.difference

    def _model(self, model: ModelSummary) -> Iterator[str]:
        kind = f"a linear model with the {model.loss} loss, whose coefficients"
        if model.loss in _NAMED_MODELS:
            name, source = _NAMED_MODELS[model.loss]
            kind = f"{name}{self._cite(source)}, whose coefficients"
        if isinstance(model, DefaultModelSummary):
            yield f"We fitted multiway's default model, {kind} were {_blend(model)}."
            yield f"Tuning on all the samples gave most weight to: {model.description}."
            if model.is_cut:
                yield (
                    "A higher-order singular value decomposition then cut their ranks to the least "
                    "that predicted as well on the tuning folds."
                )
        elif isinstance(model, StackSummary):
            yield from _stack(model, self._record.score)
        elif isinstance(model, TraceNormSummary):
            norm = summary.norm_text(model) + self._cite("Wimalawarne et al. 2016")
            weight = f"with a weight of {model.alpha:.3g}"
            yield f"We fitted {kind} were penalised by the {norm}, {weight}."
            if model.l1_ratio:
                yield f"An l1 term had a share of {model.l1_ratio:g} in the penalty."
            if model.ridge:
                yield f"A ridge term had the weight {model.ridge:g}."
        elif isinstance(model, FactorSummary):
            name, source = _FACTOR_FORMS[model.family]
            form = f"{name} form{self._cite(source)}"
            yield f"We fitted {kind} had the {form}, with a penalty of {model.alpha:.3g}."
        if self._record.n_left_out:
            yield (
                f"The fit left out {self._record.n_left_out} of the samples, which lay over "
                f"{FAR:g} times as far from the median sample as the upper quartile."
            )
        if model.class_weight:
            weights = "equal total" if model.class_weight == "balanced" else "given"
            yield f"The classes had {weights} weights."
        of = f" of {model.name_of(model.shown)}" if isinstance(model, StackSummary) else ""
        if summary.has_low_ranks(model):
            yield f"The coefficients{of} had {summary.ranks_text(model)}."
        if model.covariates:
            names = listed(self._record.covariate_names)
            yield f"The model was adjusted for {names}, without a penalty."
        if model.n_imputed:
            yield (
                f"In {model.n_imputed} samples a covariate was missing, and was given its mean in "
                "the training samples. Effects and tests of entries left those samples out."
            )
        if model.has_offset:
            exposure = self._record.data and self._record.data.exposure
            yield f"It had {f'the logarithm of {exposure} as ' if exposure else ''}an offset."

    def _validation(self, score: Score) -> Iterator[str]:
        folds, model = self._record.validation, self._record.model or self._record.preparation
        yield self._folds(score)
        if score.is_levelled:
            yield _LEVELLED["classes" if "accuracy" in score.measures else "numbers"]
        if folds and folds.ties:
            yield f"In the folds, {listed(folds.ties)}."
        if folds and folds.shuffle:
            yield f"The samples were shuffled first, with the seed {folds.seed}."
        if folds:
            steps = "the preprocessing was fitted, and " if model and model.steps else ""
            count = f"up to {folds.inner_folds} " if folds.inner_folds else ""
            yield f"Within each training part, {steps}the model was tuned on {count}inner folds."
        if score.metric == "concordance":
            yield (
                f"The C index{self._cite('Harrell et al. 1982')} is the share of comparable pairs "
                "of samples that the scores put in the right order. Each fold's scores were "
                "centred on its training part."
            )
        if score.interval is not None:
            yield _interval(score)
        if score.metric == "balanced_accuracy" and score.unequal_classes:
            yield (
                "A model with probabilities and without class weights was scored at equal priors: "
                "its probabilities were divided by the classes' shares in its training part."
            )
        if score.row("flat"):
            yield (
                "The flat model was a tuned ridge-penalised model of the vectorised samples, on "
                "the same folds."
            )
        whole, each = overall(self._record, score), of_targets(self._record, score)
        if whole.rivals:
            yield f"Models were compared by {self._paired_test(score)}."
        if score.n_candidates:
            yield f"Of {score.n_candidates} models, {score.model} was picked for its score."
            if self._record.model:
                yield "The scores are of that one, which need not be the model described above."
        if self._record.covariate_names and not self._record.model:
            yield f"The models were adjusted for {listed(self._record.covariate_names)}."
        for standing in [whole, *each] if len(each) <= _MOST_TARGETS else [whole]:
            yield _result(standing, score_text.simple_models(score))
        yield from folds.doubts if folds else ()
        if score.test:
            source = self._cite("Ojala and Garriga 2010")
            of = "" if whole.p_of_X is None else f" of what X adds to {score.without_X}"
            yield f"A permutation test{source}{of} gave p = {score.p_value:.3g}. This {score.test}"

    def _folds(self, score: Score) -> str:
        data = self._record.data
        column = (data and data.groups) or "group"
        whole = f", holding out each {'group' if column.isdecimal() else column} whole"
        text = "Performance was estimated by cross-validation"
        if score.within_subjects:
            text += (
                f" within each {score_text.group_name(self._record)} (n = {len(score.by_group)}; "
                f"{score.n_folds} folds in all), with models of its own"
            )
            return f"{text}{whole}." if data and data.groups else f"{text}."
        text += f" on {score.n_folds} folds"
        if (data and data.groups) or score.by_group:
            return f"{text}{whole}."
        if data is None or self._record.validation is None or self._record.validation.ties:
            return f"{text}."
        if data.n_events is not None:
            return f"{text}, stratified by event."
        return f"{text}{', stratified by class' if data.classes else ' of consecutive samples'}."

    def _paired_test(self, score: Score) -> str:
        if score.paired_over == "subjects":
            return "a paired t-test over the subjects"
        return (
            "a paired t-test over the folds, corrected for the overlap of their training parts"
            + self._cite("Nadeau and Bengio 2003")
        )

    def _along(self, along: Along) -> Iterator[str]:
        window = f"a window of {along.width} positions" if along.width > 1 else "the entries"
        folds = "the same folds" if self._record.score else "held-out folds"
        yield (
            f"At each position along {along.mode}, we fitted {along.model} to {window} there, and "
            f"measured its {metric_name(along.metric)} on {folds}."
        )
        if along.test:
            source = "Maris and Oostenveld 2007" if along.is_ordered else "Westfall and Young 1993"
            yield f"{along.test.removesuffix('.')}{self._cite(source)}."
        if along.is_generalised:
            yield "Each position's model was also scored at every other position."
        if along.test_of_pairs:
            yield f"Those pairs were tested in the same way, as one more family. {OWN_POSITION}"
        yield from along.notes

    def _figures(self, drawn: Sequence[Scales]) -> Iterator[str]:
        model = self._record.model
        if any(scales.of_pattern for scales in drawn):
            each = (
                ", each target's from its own prediction" if self._record.target_names[1:] else ""
            )
            if model and len(model.classes or ()) > 2 and model.loss != "ordinal":
                each = ", each class against the others"
            source = self._cite("Haufe et al. 2014")
            yield f"Coefficients were turned into activation patterns{source}{each}."
        per_sd = dict.fromkeys(
            "patterns were divided" if scales.of_pattern else "weights were multiplied"
            for scales in drawn
            if scales.per_sd
        )
        if per_sd:
            yield f"In the figures, {listed(per_sd)} by each entry's standard deviation."

    def _tests(self) -> Iterator[str]:
        findings, model = signal_text.shown_findings(self._record), self._record.model
        if findings:
            modes = listed(dict.fromkeys(finding.mode for finding in findings if finding.mode))
            slices = f", and to each slice along {modes}," if modes else ""
            families = " within each of these families" if modes else ""
            tested = {"cox": "log-rank scores", "ordinal": "grade's rank"}
            outcome = f"the {tested.get(model.loss if model else '', 'outcome')}"
            outcome = "each outcome" if findings[0].target else outcome
            yield (
                f"The relation of {outcome} to each entry{slices} was tested "
                f"{_entry_test(findings[0])}. Step-down maxima controlled the "
                f"family-wise error{families}{self._cite('Westfall and Young 1993')}."
            )
            yield from findings[0].notes
            if model and any(step.source == "He and Wu 2020" for step in model.steps):
                yield "These tests were of the channels before whitening, which mixes them."
            if isinstance(model, StackSummary):
                yield f"These tests were of {model.name_of(model.shown)}."
        if model and model.has_effect_intervals:
            yield (
                "The covariates' effects are from a regression of the outcome on them and on the "
                "model's held-out summary of the samples, with jackknife intervals. Each "
                "covariate was instrumented by what remained of it after balancing against the "
                "samples' entries."
            )

    def _software(self) -> Iterator[str]:
        used = [
            f"{title} {self._record.versions[name]}"
            + self._cite("Pedregosa et al. 2011" if name == "sklearn" else None)
            for name, title in _LIBRARIES.items()
            if name in self._record.versions
        ]
        yield f"We used multiway {self._record.version}{f', with {listed(used)}' if used else ''}."


def _entry_test(finding: Finding) -> str:
    if finding.across_subjects:
        return (
            f"across the {finding.n_subjects} {finding.subjects}, by a t of their own effects with "
            f"its variance moved halfway to that of noise, against {finding.n_permutations} flips "
            "of those effects' signs"
        )
    return "by Welch's t, with noisier samples weighted down, against " + (
        finding.against or f"{finding.n_permutations} shuffles"
    )


def _survival(data: DataSummary) -> Iterator[str]:
    yield (
        f"The outcome was the time to an event ({summary.target_text(data)}; {data.event}), which "
        f"{data.n_events} samples had. All other times were censored."
    )
    if data.landmark is not None:
        yield (
            f"Time counted from a landmark at {data.landmark:g}, and only samples that were "
            "followed beyond it were used."
        )


def _stack(model: StackSummary, score: Score | None) -> Iterator[str]:
    views = dict.fromkeys(view.view for view in model.views)
    blocks = listed(dict.fromkeys(view.block for view in model.views))
    of = f"each of the blocks {blocks}" if model.has_blocks else "the samples"
    yield (
        f"We fitted multiway's stack, with the {model.loss} loss: a tuned ridge-penalised model of "
        f"each view of {of}, weighted by its predictions on the tuning folds."
    )
    yield from (f"The {view} view was {_VIEWS[view]}." for view in views)
    if model.imputed:
        yield (
            f"Missing values in {listed(model.imputed)} were imputed from a covariance along each "
            "mode."
        )
    if len({row.n_samples for row in (score.by_view if score else ())}) > 1:
        yield "A sample that lacked a block was predicted from the others."
    weights = listed(f"{view.weight:.2f} for {model.name_of(view)}" for view in model.views)
    yield f"On all the samples, the weights were {weights}."


def _blend(model: DefaultModelSummary) -> str:
    count = len(model.blend)
    fits = "ridge-penalised fit" if is_of_ridges(model.blend) else "trace-norm fit"
    text = f"a weighted average of {count} {fits}s" if count > 1 else f"those of one {fits}"
    n_squared = sum(member["method"] == Method.LEAST_SQUARES.value for member in model.blend)
    if n_squared and model.loss != "squared":
        text += f", {'all' if n_squared == count else n_squared} by least squares"
    return text


def _result(standing: Standing, titles: dict[str, str]) -> str:
    metric, chance = standing.metric, value_text(standing.chance, standing.metric)
    others = [f"{chance} by chance"] if chance and not standing.target else []
    others += [
        f"{value_text(rival.value, metric)} for {titles[name]}"
        for name, rival in standing.rivals.items()
        if name in titles
    ]
    whose = f" of {standing.target}" if standing.target else ""
    against = f", against {listed(others)}" if others else ""
    estimate = estimate_text(metric, standing.value, standing.interval)
    return f"The held-out {standing.name}{whose} was {estimate}{against}."


def _interval(score: Score) -> str:
    if score.metric == "score":
        return "The score, from a function of our own, has a 95% interval."
    if score.paired_over == "subjects" or score.interval_over == "subjects":
        return (
            f"The {score.name} is the mean over the subjects, with a 95% interval from their "
            "variance."
        )
    units = score.interval_over or ("groups" if score.by_group else "samples")
    if units != "folds":
        units += ", or over the folds if that varied more"
    floor = ", and is no narrower than Fisher's for a correlation" if score.metric == "r2" else ""
    return (
        f"The {score.name} is that of all the held-out predictions together. Its 95% interval is "
        f"from a jackknife over the {units}, with the "
        f"variance doubled because folds share training samples{floor}. Chance is the score of the "
        "best constant guess."
    )
