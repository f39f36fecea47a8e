"""People's scores coming in, from the page or from a CSV file, and all scores going out."""

from dataclasses import dataclass
from pathlib import Path

from benchreview.analysis.agreement import Agreement, analyse, is_person
from benchreview.common.errors import Refusal
from benchreview.common.tables import Row, read_table
from benchreview.common.text import show
from benchreview.jobs.score_table import folded, format_scores, is_sampled, rater_of, read_scores, value_of
from benchreview.store.people import PersonScore, Via, scores_of
from benchreview.task.rubric import Criterion, Value
from benchreview.viewer import queue
from benchreview.viewer.catalog import NOT_APPLICABLE, Catalog, Job, TrialView, choices
from benchreview.viewer.library import Library


def agree(path: Path) -> Agreement:
    """For a job, a folder of jobs or a CSV file."""
    if not path.is_dir():
        return analyse(read_scores(path))
    catalog = with_jobs(Library(path))
    report = analyse(catalog.attempts)
    report.notes += catalog.problems
    return report


def export_scores(path: Path) -> str:
    """The judges' and the people's latest scores, as CSV."""
    return format_scores(with_jobs(Library(path)).attempts)


def with_jobs(library: Library) -> Catalog:
    catalog = library.read()
    if not catalog.jobs:
        cause = f"{library.path}: neither a job, with a job.json, nor a folder of jobs"
        raise Refusal("no_job", catalog.problems[0] if catalog.problems else cause)
    return catalog


def is_drawn(catalog: Catalog, trial: TrialView, rater: str) -> bool:
    """Whether the random sample has come to this trial, for this person."""
    return trial.was_drawn_for(rater) or queue.next_random(catalog.trials, rater) is trial


def save_score(library: Library, trial_id: str, rater: str, criterion: str, value: Value | None, via: Via) -> None:
    """A `value` of None withdraws the score."""
    catalog = library.read(rescan=False)
    trial = catalog.by_id.get(trial_id)
    if not (trial and trial.scorable and trial.folder.path.is_dir()):
        raise Refusal("bad_score", "there is no such trial to score. Has its job been moved?")
    if criterion not in trial.form.for_people or value not in (None, *choices(trial.form.for_people[criterion])):
        raise Refusal("bad_score", "the rubric has no such criterion or value for a person to give")
    if via == "random" and not is_drawn(catalog, trial, rater):
        raise Refusal("bad_score", "the random sample has not drawn this trial. Open the queue again.")
    if value is None and criterion not in trial.given(rater, sampled_only=via == "random"):
        return  # the card shows no score there, so an earlier one from another queue stays
    rater = catalog.raters.get(folded(rater), rater)
    sampled = via == "random" or trial.was_drawn_for(rater)
    score = PersonScore(
        trial=trial.folder_name, criterion=criterion, rater=rater, value=value, via=via, sampled=sampled
    )
    library.add(scores_of(trial.job.path), [score])


@dataclass
class Imported:
    added: int = 0
    unchanged: int = 0
    judges_rows: int = 0
    """Skipped: a judge's scores come from its reviews."""
    outside_sample: int = 0
    """Trials marked as sampled that the random sample has not reached. The corrected score ignores them."""


def import_scores(path: Path, table: Path) -> Imported:
    """Add a CSV file's scores by people to a job, or to the jobs of a folder. One bad row refuses them all."""
    library, counts = Library(path), Imported()
    catalog = with_jobs(library)
    trials = {folded(trial.name): trial for trial in catalog.trials}
    raters = dict(catalog.raters)
    new: dict[Job, list[PersonScore]] = {}
    seen: dict[tuple[TrialView, str, str], tuple[Value, int]] = {}
    for row in read_table(table, ("trial", "criterion", "rater", "value"), ("max", "sampled")):
        if not row["rater"]:
            raise row.refusal("rater is empty")
        if not is_person(rater_of(row)):
            counts.judges_rows += 1
            continue
        if not (trial := trials.get(folded(row["trial"]))) or not trial.scorable:
            raise row.refusal(f"{path} has no trial named {row['trial'][:100]!r} that a person can score")
        rater = raters.setdefault(folded(rater_of(row)), rater_of(row))
        criterion = _criterion(row, trial)
        if (value := _value(row, criterion)) is None:
            continue
        earlier, line = seen.setdefault((trial, criterion.name, rater), (value, row.line))
        if earlier != value:
            raise row.refusal(f"{rater} gives {criterion.name} of {trial.name} another value on line {line}")
        sampled = is_sampled(row) or trial.was_drawn_for(rater)
        if line != row.line or trial.given(rater, sampled_only=sampled).get(criterion.name) == value:
            counts.unchanged += 1
            continue
        score = PersonScore(
            trial=trial.folder_name, criterion=criterion.name, rater=rater, value=value, via="import", sampled=sampled
        )
        new.setdefault(trial.job, []).append(score)
    if not seen:
        raise Refusal("bad_file", f"{table}: has no score by a person. A person's rater is human or human:NAME.")
    for job, scores in new.items():
        library.add(scores_of(job.path), scores)
        counts.added += len(scores)
    counts.outside_sample = sum(bool(t.samplers) and not t.in_sample for t in library.read(rescan=False).trials)
    return counts


def _criterion(row: Row, trial: TrialView) -> Criterion:
    asked = trial.form.for_people
    alike = (criterion for name, criterion in asked.items() if folded(name) == folded(row["criterion"]))
    if not (criterion := asked.get(row["criterion"]) or next(alike, None)):
        raise row.refusal(f"a person scores {trial.task} on {', '.join(asked)}, not on {row['criterion'][:100]!r}")
    return criterion


def _value(row: Row, criterion: Criterion) -> Value | None:
    top = criterion.steps[-1] if criterion.scored else 1
    if row["max"] and row.number("max") != top:
        raise row.refusal(f"the top score of {criterion.name} is {top:g}, not {row['max']}")
    if (number := value_of(row, top)) is None:
        return NOT_APPLICABLE if row["value"] and NOT_APPLICABLE in choices(criterion) else None
    value = number if criterion.scored else {0.0: "fail", 1.0: "pass"}.get(number)
    if value not in criterion.values:
        allowed = ", ".join(map(show, criterion.values))
        raise row.refusal(f"{criterion.name} takes {allowed}, not {row['value'][:50]!r}")
    return value
