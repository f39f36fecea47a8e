"""The pages on which a person scores. They get only blinded evidence, so they cannot show a trial's model."""

import json
from functools import partial

from benchreview.analysis.agreement import MIN_LABELS
from benchreview.analysis.agreement.attempts import numbers
from benchreview.common.grouping import grouped
from benchreview.viewer.render import Page
from benchreview.viewer.scores import is_drawn
from benchreview.viewer.site import Missing, ViewerSite

MODES = {"random": "Random sample", "disputed": "Most disputed first", "chosen": "Picked by hand"}


def add_to(site: ViewerSite) -> None:
    site.routes |= {
        r"score/index\.html": partial(start, site),
        rf"score/(\w+)/({'|'.join(MODES)})\.html": partial(form, site),
        r"score/(\w+)/(\w+)\.json": partial(stored, site),
        r"score/(\w+)/reveal\.html": partial(reveal, site),
    }


def start(site: ViewerSite, path: str) -> Page:
    rater = site.rater
    trials = [trial for trial in site.catalog().trials if trial.scorable]
    models = grouped(trials, lambda trial: trial.model).values()
    labels = [sum(trial.in_sample for trial in own) for own in models]
    return site.render(
        path,
        "queue.html",
        catalog=None,
        total=len(trials),
        sampled=sum(trial.scored_by(rater, sampled_only=True) for trial in trials),
        scored=sum(trial.scored_by(rater) for trial in trials),
        disputed=sum(trial.attempt.dispute > 0 and not trial.scored_by(rater) for trial in trials),
        labels=labels,
        have=sum(min(count, MIN_LABELS) for count in labels),
        needed=sum(min(len(own), MIN_LABELS) for own in models),
        too_small=sum(len(own) < MIN_LABELS for own in models),
    )


def form(site: ViewerSite, path: str, trial_id: str, mode: str) -> Page:
    trial = site.find(trial_id)
    catalog = site.catalog(rescan=False)
    rater, sampled_only = site.rater, mode == "random"
    if not trial.scorable or (sampled_only and not is_drawn(catalog, trial, rater)):
        raise Missing
    work = site.work(trial, True)
    return site.render(
        path,
        "score.html",
        catalog=None,
        work=work,
        live=site.live_address(work),
        mode=mode,
        mode_name=MODES[mode],
        criteria=list(trial.form.for_people.values()),
        given=trial.given(rater, sampled_only=sampled_only),
        done=sum(other.scored_by(rater, sampled_only=sampled_only) for other in catalog.trials),
        total=sum(other.scorable for other in catalog.trials),
    )


def stored(site: ViewerSite, path: str, trial_id: str, mode: str) -> Page:
    """The person's stored scores, which the scorecard polls."""
    given = site.find(trial_id).given(site.rater, sampled_only=mode == "random")
    return Page(json.dumps({"rater": site.rater, "given": given}).encode(), "application/json")


def reveal(site: ViewerSite, path: str, trial_id: str) -> Page:
    """The model and the judges' scores, once the person has given all of theirs."""
    trial = site.find(trial_id)
    if not trial.scored_by(site.rater):
        raise Missing
    work, mine = site.work(trial, False), trial.given(site.rater)
    apart = trial.attempt.apart(numbers(mine))
    return site.render(path, "reveal.html", trial=trial, work=work, mine=mine, apart=apart)
