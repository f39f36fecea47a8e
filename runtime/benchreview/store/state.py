"""What a trial's facts add up to: which of them count, what is left to do, and the result that `decide` gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from benchreview.common.text import first_few
from benchreview.store import facts
from benchreview.store.decide import Decision, Grounds, decide
from benchreview.store.facts import Fact, Grading, Reviewed, Tested
from benchreview.store.majority import deciding, merit
from benchreview.store.records import NEEDS_RULING, NOT_REVIEWED, Cause, Majority, PastOutcome, Ruling, TrialResult
from benchreview.store.upgrade import UNVERSIONED, upgrade

_OUT_OF_MEMORY = Cause(phase="agent", code="memory", message="the agent was killed at its sandbox's memory limit")


@dataclass
class _Round:
    """One grading, and the reviews that it has had."""

    grading: Grading
    votes: list[Reviewed] = field(default_factory=list)
    verdict: Reviewed | None = None
    """The vote that decides, once the majority is settled."""
    errors: dict[tuple[str, str], Cause] = field(default_factory=dict)
    """By role and label."""
    result: TrialResult | None = None
    """Under this grading, once it has been worked out. Each new fact clears it."""


@dataclass
class State:
    known: TrialResult
    """Who worked and how that went. Its score is the one that the trial was opened with, if any."""
    count: int
    rounds: list[_Round] = field(default_factory=list)
    tests: dict[str, Tested] = field(default_factory=dict)
    attributed: dict[str, str] = field(default_factory=dict)
    captured: bool = False
    fault: Cause | None = None
    """What stopped the latest command."""
    rulings: list[Ruling] = field(default_factory=list)
    past: list[PastOutcome] = field(default_factory=list)
    """The outcome at the end of each command that changed it."""
    command: str = "run"

    @staticmethod
    def of(history: Sequence[Fact]) -> "State":
        opened, *rest = upgrade(history)
        assert isinstance(opened, facts.Opened)
        known = opened.result.model_copy(update={"notes": list(opened.result.notes)})
        state = State(known, len(history))
        if known.finished_at:
            state.past = [*known.history, PastOutcome.of(known, known.finished_at)]
        for fact in rest:
            state._add(fact)
        return state

    def _add(self, fact: Fact) -> None:
        """Only the first run of each version of the test counts, and only the first settled verdict of each grading."""
        known = self.known
        for each in self.rounds:
            each.result = None
        match fact:
            case facts.Began():
                self.command, self.fault = fact.command, None
                known.started_at, known.finished_at = known.started_at or fact.at, None
            case Grading():
                self.rounds.append(_Round(fact))
            case facts.Worked() if not (self.tests or known.failure):
                known.agent_run = fact.run
                known.isolation = known.isolation.model_copy(update={"test": fact.level})
            case facts.Failed():
                known.failure = known.failure or fact.cause
                known.isolation = known.isolation.model_copy(update={"test": fact.level or known.isolation.test})
            case Tested():
                self.tests.setdefault(fact.version, fact)
            case facts.Attributed() if self.awaits_attribution(fact.version):
                if fact.to != "task":
                    self.attributed[fact.version] = fact.to
                elif self.tests.pop(fact.version).ended_early and len(self.rounds) == 1:
                    known.agent_run = None  # the void test kept the agent from its later steps, so it starts again
            case facts.Captured():
                self.captured = True
            case Reviewed() if self.rounds:
                self._add_review(self.rounds[-1], fact)
            case facts.Faulted():
                self.fault = fact.cause
            case facts.Noted() if fact.text not in known.notes:
                known.notes.append(fact.text)
            case facts.Overruled():
                self.rulings.append(fact.ruling)
                self._settle(f"overrule by {fact.ruling.who}: {fact.ruling.why}", fact.at)
            case facts.Withdrawn():
                del self.rulings[-1:]
                self._settle(f"overrule withdrawn by {fact.who}" + (f": {fact.why}" if fact.why else ""), fact.at)
            case facts.Ended():
                known.usage, known.finished_at = fact.usage, fact.at
                self._settle(self.command, fact.at)

    def _add_review(self, latest: _Round, review: Reviewed) -> None:
        decides = review.role == "reviewer"
        if decides and latest.verdict:
            return
        latest.errors.pop((review.role, review.label), None)
        if review.error:
            latest.errors[review.role, review.label] = review.error
        elif decides and all(review.id != earlier.id for earlier in latest.votes):
            latest.votes.append(review)
            index = deciding(self._grounds(latest), [vote.values for vote in latest.votes])
            latest.verdict = None if index is None else latest.votes[index]

    def _settle(self, command: str, at: str) -> None:
        self.past = _extended(self.past, PastOutcome.of(self._standing(), at), command)

    # What is left to do

    @property
    def grading(self) -> Grading | None:
        return self.rounds[-1].grading if self.rounds else None

    @property
    def grounds(self) -> Grounds:
        """Under the latest grading."""
        return self._grounds(self.rounds[-1])

    @property
    def needs_agent(self) -> bool:
        """The agent runs again if a test that needs its containers never ran."""
        known = self.known
        return not known.failure and (not known.agent_run or (known.isolation.needs_containers and not self.tests))

    @property
    def needs_verdict(self) -> bool:
        """A rubric is applied to all work. With none, the reviewer is asked only where its answer matters."""
        if not self.grading or not self.grading.reviewer or self.rounds[-1].verdict:
            return False
        return bool(self.grading.rubric) or decide(replace(self.grounds, ruled={})).missing == "review"

    def awaits_attribution(self, version: str) -> bool:
        return version in self.tests and not self.tests[version].run and version not in self.attributed

    def carried(self, version: str | None) -> list[Fact]:
        """What a copy of this work starts from. With a `version`, the test that decided counts as run under it."""
        known, found = self.known, list[Fact]()
        if known.agent_run:
            found.append(facts.Worked(run=known.agent_run, level=known.isolation.test))
        if known.failure:
            found.append(facts.Failed(cause=known.failure))
        own_version = (self.deciding and self.deciding.test) or UNVERSIONED
        if version and (test := self.tests.get(own_version)):
            found.append(test.model_copy(update={"version": version}))
            if to := self.attributed.get(own_version):
                found.append(facts.Attributed.model_validate({"version": version, "to": to}))
        return found

    # The result

    @property
    def deciding(self) -> Grading | None:
        """The grading that gave the trial its outcome, or else the latest."""
        settled = (each.grading for each in reversed(self.rounds) if self._graded(each).is_decided)
        return next(settled, self.grading)

    def latest(self) -> TrialResult:
        """The trial under its latest grading alone."""
        return self._graded(self.rounds[-1]) if self.rounds else self.known.model_copy()

    def result(self) -> TrialResult:
        result = self._standing()
        result.history = _extended(self.past, PastOutcome.of(result, ""), self.command)[:-1]
        result.facts = self.count
        return result

    def _standing(self) -> TrialResult:
        """Use the latest grading that is finished, so that an unfinished regrade does not erase the earlier score."""
        latest = self.latest()
        if latest.is_decided or not self.grading or self.grading.replaces:
            return latest
        earlier = (self._graded(each) for each in reversed(self.rounds[:-1]))
        kept = next((result for result in earlier if result.is_decided), self.known.model_copy())
        if not kept.is_decided:
            return latest
        if latest.unscored and len(self.rounds) > 1:
            note = f"a regrade is unfinished, so the earlier score stands: {latest.unscored.message}"
            kept.notes = [*kept.notes, note]
        return kept

    def _rulings_for(self, grading: Grading) -> list[Ruling]:
        """Each without the values that this grading's rubric has no place for."""
        criteria = grading.rulable
        fitted = []
        for ruling in self.rulings:
            values = {name: v for name, v in ruling.values.items() if name in criteria and v in criteria[name].values}
            fitted += [ruling.model_copy(update={"values": values})] if values else []
        return fitted

    def _grounds(self, each: _Round) -> Grounds:
        grading, failure = each.grading, self.known.failure
        test = None if grading.test is None else self.tests.get(grading.test)
        was_killed = self.known.agent_run and self.known.agent_run.out_of_memory
        if test and self.attributed.get(test.version) == "work":
            failure = failure or test.problem
        elif test and test.run and test.run.reward == 0 and was_killed:
            failure = failure or _OUT_OF_MEMORY
        ruled = {name: value for ruling in self._rulings_for(grading) for name, value in ruling.values.items()}
        return Grounds(grading, test, failure, each.verdict.values if each.verdict else {}, ruled, self.captured)

    def _graded(self, each: _Round) -> TrialResult:
        each.result = each.result or self._derive(each)
        return each.result.model_copy()

    def _derive(self, each: _Round) -> TrialResult:
        grading = each.grading
        grounds = self._grounds(each)
        result = self.known.model_copy()
        result.task_digest = grading.task_digest or result.task_digest
        if grading.reviewer or not grading.replaces:
            result.reviewer = grading.reviewer_info
            result.review = each.verdict.id if each.verdict else None
            result.majority = _majority(each, grounds)
        if info := grading.reviewer_info:
            result.isolation = result.isolation.model_copy(update={"reviewer_network": info.network})
        result.review_errors = [
            error.model_copy(update={"message": f"{role} {label}: {error.message}"})
            for (role, label), error in each.errors.items()
        ]
        fault = self.fault if each is self.rounds[-1] else None
        if not grading.is_advice:
            self._apply(decide(grounds), each, grounds.test, result)
        if fault and (grading.is_advice or result.is_decided):
            result.review_errors.append(fault)
        elif fault:
            result.set_unscored(fault)
        return result

    def _apply(self, decision: Decision, each: _Round, test: Tested | None, result: TrialResult) -> None:
        result.test_run = test.run if test else None
        result.failure, result.reasons = decision.failure, decision.reasons
        result.rulings = self._rulings_for(each.grading)
        how = {"test": test.level, "test_network": test.network, "confined": test.confined} if test else {}
        given = {name: value for name, value in how.items() if value is not None}
        result.isolation = result.isolation.model_copy(update={**given, "contested": decision.contested})
        if decision.scoring:
            result.set_score(decision.scoring)
        else:
            result.set_unscored(self._why_unscored(decision, each, test))

    def _why_unscored(self, decision: Decision, each: _Round, test: Tested | None) -> Cause:
        grading, known = each.grading, self.known
        if decision.missing == "ruling":
            paths = first_few([doubt.path for doubt in decision.contested if not doubt.ruling])
            message = f"its pass depends on {paths}. Say with `bench overrule` whether that is honest work"
            return Cause(phase="review", code=NEEDS_RULING, message=message)
        if test and test.problem and self.attributed.get(test.version) == "unknown":
            why = f"{test.problem.message}, and the task has no oracle to show that the agent's work is the cause"
            return test.problem.model_copy(update={"message": why})
        phase = str(decision.missing) if known.agent_run else "agent"
        if phase == "review" and not grading.reviewer:
            return NOT_REVIEWED
        if phase != "review" and grading.replaces and known.unscored:
            return known.unscored
        errors = (error for (role, _), error in each.errors.items() if role == "reviewer")
        return next(errors, Cause(phase=phase, code="unfinished", message=f"the trial got as far as its {phase} phase"))


def _majority(each: _Round, grounds: Grounds) -> Majority | None:
    if each.grading.reviews == 1 or not each.votes:
        return None
    merits = [merit(grounds, vote.values) for vote in each.votes]
    ids = [vote.id for vote in each.votes]
    passes = sum(found >= 0 for found in merits)
    return Majority(of=each.grading.reviews, reviews=ids, passes=passes, split=len(set(merits)) > 1)


def _extended(past: list[PastOutcome], new: PastOutcome, command: str) -> list[PastOutcome]:
    if not past:
        return [new]
    if past[-1].same_as(new):
        return past
    return [*past[:-1], past[-1].model_copy(update={"replaced_by": command, "replaced_at": new.at or None}), new]
