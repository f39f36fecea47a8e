"""One whole recording of a site, from the browser's start to the files."""

import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.sandbox import Backend
from benchreview.web.actions import describe
from benchreview.web.browser import open_browser
from benchreview.web.interactions import Experiment, Outcome
from benchreview.web.observer import Observer, Storm, Stuck, Traffic
from benchreview.web.records import Capture, Dialog, Interaction, PageError, Recording
from benchreview.web.scenario import Scenario, Sequence, Step, Target
from benchreview.web.settings import WebSettings
from benchreview.web.site import Site
from benchreview.web.survey import SHOT_TIMES, Survey
from benchreview.web.visit import NeedsRealTime, Stage, fresh_page

CONTROLS = 3
SCENARIO_START_SEC = 0.5
"""Early, since a game that starts by itself is soon over."""
STEPS_SEC = 600
"""No step is begun later than this."""


async def record(backend: Backend, site: Site, settings: WebSettings, folder: Path) -> Recording:
    async with open_browser(backend) as browser:
        await browser.check_selectors(settings.scenario.selectors if settings.scenario else [])
        recorder = Recorder(Stage(browser, Traffic(site)), stepped=settings.clock == "auto")
        await recorder.survey()
        await (recorder.play(settings.scenario) if settings.scenario else recorder.try_controls())
    return await blocking(recorder.write, folder)


@dataclass
class Recorder:
    stage: Stage
    stepped: bool
    capture: Capture = field(default_factory=Capture)
    errors: list[PageError] = field(default_factory=list)
    rows: list[Interaction] = field(default_factory=list)
    content: dict[str, bytes] = field(default_factory=dict)
    _outcomes: dict[tuple[Step, ...], Outcome] = field(default_factory=dict)
    """By the steps up to them: interactions often begin alike."""
    _storms: bool = False
    """With no input at all, so what follows a step cannot be put down to the step."""
    _started: float = field(default_factory=time.monotonic)

    async def survey(self) -> None:
        survey, observer, capture = Survey(), Observer(self.stage.traffic), self.capture
        try:
            async with fresh_page(self.stage, observer, stepped=self.stepped) as visit:
                await survey.make(visit)
        except NeedsRealTime as reason:
            self._use_real_time("The page", reason)
            await self.survey()
            return
        except Stuck as stuck:
            self._storms = isinstance(stuck, Storm)
            shots = sum(name.startswith("shot-") for name in survey.images)
            self._got_stuck(stuck, f"before shot-{shots + 1}" if shots < len(SHOT_TIMES) else "while being scrolled")
        capture.clock, capture.moving = "stepped" if self.stepped else "real", survey.moving
        capture.page_height, capture.blank_tiles = survey.page_height, survey.blank_tiles
        capture.dialogs = [Dialog(message=message, count=count) for message, count in observer.dialogs.items()]
        capture.notes += survey.notes
        at_load = observer.errors if survey.load_errors is None else survey.load_errors
        self._add_errors("load", at_load)
        self._add_errors("scroll", observer.errors - at_load)
        self.content |= survey.images
        if survey.text is not None:
            self.content["text.txt"] = files.valid_text(survey.text).encode()

    async def try_controls(self) -> None:
        outcome = None
        for number in range(1, CONTROLS + 1):
            step = Step(click=Target(nth=number))
            if outcome and outcome.effect == "not_found":
                outcome = Outcome(describe(step, None), "not_found", shot=outcome.shot)
            else:
                outcome = await self._outcome(SHOT_TIMES[0], (), step)
            self._add_row(f"interact-{number}", "", outcome)

    async def play(self, scenario: Scenario) -> None:
        for number, sequence in enumerate(scenario.root, 1):
            await self._play(f"interact-{number}", sequence)

    async def _play(self, phase: str, sequence: Sequence) -> None:
        taken: tuple[Step, ...] = ()
        for number, step in enumerate(sequence.steps, 1):
            tried = []
            for choice in step.choices:
                tried.append((choice, outcome := await self._outcome(SCENARIO_START_SEC, taken, choice)))
                if outcome.effect == "changed" or outcome.stuck:
                    break
            else:
                choice, outcome = min(
                    tried, key=lambda pair: ("undecidable", "none", "not_found").index(pair[1].effect)
                )
            others = "; ".join(other.action for _, other in tried if other is not outcome)
            suffix = "" if number == len(sequence.steps) else f"-{number}"
            self._add_row(phase, suffix, outcome, sequence.name, others if outcome.effect != "changed" else "")
            if outcome.stuck:
                return
            if outcome.effect != "not_found":
                taken += (choice,)

    async def _outcome(self, start_sec: float, earlier: tuple[Step, ...], step: Step) -> Outcome:
        if known := self._outcomes.get((*earlier, step)):
            return known
        experiment = Experiment(self.stage, start_sec, earlier, step, self.stepped)
        if "shot-1.png" not in self.content or self._storms or self.stage.browser.pipe.ended:
            return experiment.skipped(f"the page had {self.capture.status}")
        if time.monotonic() - self._started > STEPS_SEC:
            return experiment.skipped(f"the capture had taken {STEPS_SEC} s")
        try:
            outcome = self._outcomes[*earlier, step] = await experiment.outcome()
        except NeedsRealTime as reason:
            self._use_real_time("Part of the interactions", reason)
            return await self._outcome(start_sec, earlier, step)
        if outcome.stuck:
            self._got_stuck(outcome.stuck, f"after the capture {outcome.action}")
        return outcome

    def _add_row(self, phase: str, suffix: str, outcome: Outcome, name: str | None = None, others: str = "") -> None:
        shot = f"{phase}{suffix}.png" if outcome.shot else None
        if shot and outcome.shot:
            self.content[shot] = outcome.shot
        action = f"{name}: {outcome.action}" if name else outcome.action
        detail = f"{outcome.detail} The alternatives did no more: {others}." if others else outcome.detail
        self.rows.append(Interaction(shot=shot, action=action, effect=outcome.effect, detail=detail.strip()))
        self._add_errors(phase, outcome.errors)

    def _add_errors(self, phase: str, errors: Counter[str]) -> None:
        self.errors += [PageError(message=message, phase=phase, count=n) for message, n in sorted(errors.items())]

    def _use_real_time(self, what: str, reason: NeedsRealTime) -> None:
        self.stepped = False
        self.capture.notes.append(f"{what} ran in real time, since {files.valid_text(str(reason))}.")

    def _got_stuck(self, stuck: Stuck, when: str) -> None:
        if self.capture.status == "ok":
            self.capture.status = stuck.status
        self.capture.notes.append(files.valid_text(f"The page {stuck.status} {when}: {stuck.reason}."))

    def write(self, folder: Path) -> Recording:
        traffic, capture = self.stage.traffic, self.capture
        capture.blocked_requests, capture.choked = sorted(traffic.blocked), self.stage.choked
        if capture.choked:
            capture.notes.append("The page chokes the browser: it ran at under 10 frames a second, without a GPU.")
        if capture.blocked_requests and self.errors:
            capture.notes.append("Some errors may follow from the blocked requests, as when a library is missing.")
        sources = {f"sources/{name}": code for name, code in traffic.sources.items()}
        sources["artifact.html"] = traffic.site.read(traffic.site.page) or b""
        texts = {name: code.decode("utf-8-sig", errors="replace").encode() for name, code in sources.items()}
        for name, content in (self.content | texts).items():
            files.write(folder / name, content)
        recording = Recording(capture=capture, errors=self.errors, interactions=self.rows)
        recording.write(folder)
        return recording
