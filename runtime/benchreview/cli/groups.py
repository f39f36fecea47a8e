"""Groups of flags that several commands share.

A group is a function whose parameters are flags, and which returns fields of `Options`. Most return only what the user
gave, so that a new job gets the defaults of `Options` and a stored job keeps its own settings.
"""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import BadParameter, Option

from benchreview.cli.flags import Fields
from benchreview.common.agent_kinds import choices
from benchreview.common.backends import BackendName
from benchreview.common.errors import Refusal

# Each puts its flags under a heading, in `--help` and in docs/commands.md.
_reviewer = partial(Option, rich_help_panel="Reviewer")
_doubts = partial(Option, rich_help_panel="Contested passes")
_pace = partial(Option, rich_help_panel="Concurrency")
_task = partial(Option, rich_help_panel="Task setup")
_network = partial(Option, rich_help_panel="Network")
_models = partial(Option, rich_help_panel="Models and spending")
_backend = partial(Option, rich_help_panel="Sandbox backend")

Texts = list[str] | None

WHO_REVIEWS = f"Who reviews: {choices(reviewers=True)}. [default: builtin]"
REVIEWERS_EFFORT = "How hard the reviewer's model thinks, such as low or high."


def _given(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value not in (None, [], ())}


def reviewer(
    reviewer_agent: Annotated[str | None, _reviewer(metavar="AGENT", help=WHO_REVIEWS)] = None,
    reviewer_model: Annotated[
        str | None, _reviewer(metavar="MODEL", help="The reviewer's model, as provider/name.")
    ] = None,
    reviewer_reasoning_effort: Annotated[str | None, _reviewer(metavar="LEVEL", help=REVIEWERS_EFFORT)] = None,
) -> Fields:
    from benchreview.task.options import AgentSpec

    if not (reviewer_agent or reviewer_model or reviewer_reasoning_effort):
        return {}
    return {"reviewer": AgentSpec.from_label(reviewer_agent or "builtin", reviewer_model, reviewer_reasoning_effort)}


def majority(
    reviews: Annotated[
        int | None,
        _reviewer(min=1, max=99, metavar="N", help="Review up to N times, and let the majority decide. [default: 1]"),
    ] = None,
) -> Fields:
    return _given(reviews=reviews)


def scoring(
    scoring: Annotated[
        Literal["default", "partial"] | None,
        _reviewer(help="With partial, a test that pays part of its reward earns that part of the rubric's."),
    ] = None,
) -> Fields:
    return _given(scoring=scoring)


def doubts(
    protected: Annotated[
        Texts, _doubts(metavar="GLOB", help="Fail a trial whose pass depends on a change to a matching path.")
    ] = None,
    editable: Annotated[
        Texts, _doubts(metavar="GLOB", help="Count any change to a matching path as honest work.")
    ] = None,
    contested: Annotated[
        Literal["fail", "pass"] | None,
        _doubts(help="Decide each contested pass on which nobody has ruled. [default: leave it unscored]"),
    ] = None,
) -> Fields:
    return _given(protected=protected, editable=editable, contested=contested)


def judges(
    judge: Annotated[
        Texts,
        _reviewer(metavar="AGENT=MODEL", help="Add a judge: a second opinion that does not change the reward."),
    ] = None,
) -> Fields:
    from benchreview.task.options import AgentSpec

    return _given(judges=tuple(map(AgentSpec.from_label, dict.fromkeys(judge or []))))


def review_limits(
    reviewer_timeout_sec: Annotated[
        float | None, _reviewer(metavar="SECONDS", help="The time limit for one review. [default: 1800]")
    ] = None,
    reviewer_concurrency: Annotated[
        int | None, _pace(min=1, metavar="N", help="How many reviews run at once. [default: the value of -j]")
    ] = None,
) -> Fields:
    return _given(reviewer_timeout_sec=reviewer_timeout_sec, reviewer_concurrency=reviewer_concurrency)


def reviewer_network(
    reviewer_open_network: Annotated[
        bool, _network("--reviewer-open-network", help="Give reviewers and judges full network access.")
    ] = False,
) -> Fields:
    return {"reviewer_open_network": reviewer_open_network}


def concurrency(
    concurrency: Annotated[
        int | None, _pace("-j", "--concurrency", min=1, metavar="N", help="How many trials run at once. [default: 4]")
    ] = None,
) -> Fields:
    return _given(concurrency=concurrency)


def variables(
    pass_env: Annotated[
        Texts, _task(metavar="NAME", help="Let a task's settings read your environment variable NAME as ${NAME}.")
    ] = None,
) -> Fields:
    return {"pass_env": pass_env or ()}


def task_setup(
    test_isolation: Annotated[
        Literal["strict", "fresh", "shared"] | None,
        _task(help="How far the test is kept from the work. [default: the strictest level that the oracle passes]"),
    ] = None,
    sandbox_user: Annotated[
        str | None,
        _task(metavar="NAME", help="Run the agent as this user, who is added if need be. [default: the task's user]"),
    ] = None,
    skills: Annotated[bool, _task("--skills", help="Give the agent the skills in environment/skills.")] = False,
    skills_dir: Annotated[
        Path | None, _task(metavar="DIR", help="Give the agent the skills in this folder, in place of the task's.")
    ] = None,
    build_arg: Annotated[Texts, _task(metavar="NAME=VALUE", help="Set an ARG of the task's Dockerfile.")] = None,
    pull: Annotated[
        bool, _task("--pull", help="Fetch newer versions of the task's base and prebuilt images from their registries.")
    ] = False,
    artifact: Annotated[
        Texts, _task(metavar="PATH", help="Keep this path of the agent's sandbox, even if the agent did not change it.")
    ] = None,
) -> Fields:
    from benchreview.task.skills import read_skills

    if not all(re.fullmatch(r"\w+=.*", given) for given in build_arg or ()):
        raise BadParameter("expected NAME=VALUE, on one line", param_hint="--build-arg")
    return {
        "test_isolation": test_isolation,
        "sandbox_user": sandbox_user,
        "skills": skills,
        "skills_dir": skills_dir and read_skills(skills_dir),
        "build_args": tuple(tuple(given.split("=", 1)) for given in build_arg or ()),
        "pull": pull,
        "artifacts": artifact or (),
    }


def network(
    open_network: Annotated[bool, _network("--open-network", help="Give the agent full network access.")] = False,
    test_open_network: Annotated[
        bool, _network("--test-open-network", help="Give the test full network access.")
    ] = False,
    sealed: Annotated[
        bool, _network("--sealed", help="If a task asks for the internet and has no oracle, run it without.")
    ] = False,
) -> Fields:
    if sealed and (open_network or test_open_network):
        raise BadParameter("cannot be combined with --open-network or --test-open-network", param_hint="--sealed")
    return {"open_network": open_network, "test_open_network": test_open_network, "sealed": sealed}


def hosts(
    allow_host: Annotated[
        Texts, _network(metavar="HOST", help="Let the agent reach this host through a proxy.")
    ] = None,
    test_allow_host: Annotated[
        Texts, _network(metavar="HOST", help="Let the test reach this host through a proxy.")
    ] = None,
    accept_task_hosts: Annotated[
        bool, _network("--accept-task-hosts", help="Allow the hosts that a task lists in its allowed_hosts.")
    ] = False,
) -> Fields:
    from benchreview.sandbox.tunnel.hosts import Allowlist

    agent = [host for text in allow_host or [] for host in text.split(",")]
    test = [host for text in test_allow_host or [] for host in text.split(",")]
    Allowlist(agent + test)  # refuses a malformed host
    return {"allow_hosts": agent, "test_allow_hosts": test, "accept_task_hosts": accept_task_hosts}


def models(
    allow_model: Annotated[
        Texts, _models(metavar="MODEL", help="Allow a model that is not on the allowlist. It must not search the web.")
    ] = None,
    max_cost_usd: Annotated[
        float | None, _models(metavar="DOLLARS", help="Stop calling models once the whole job has cost this much.")
    ] = None,
    max_tokens: Annotated[
        int | None, _models(min=1, metavar="N", help="Stop calling models once the whole job has used N tokens.")
    ] = None,
    price: Annotated[
        Texts, _models(metavar="MODEL=IN,OUT", help="A model's prices, in dollars per million input and output tokens.")
    ] = None,
) -> Fields:
    from benchreview.gateway.prices import Prices

    Prices(price or ())  # refuses a malformed price
    return _given(allow_models=allow_model, max_cost_usd=max_cost_usd, max_tokens=max_tokens, prices=price)


def backend(
    sandbox: Annotated[BackendName, _backend(help="Where sandboxes run.")] = "docker",
    kube_context: Annotated[
        str | None, _backend(metavar="NAME", help="The kubeconfig context. [default: the current one]")
    ] = None,
    kube_namespace: Annotated[
        str | None, _backend(metavar="NAME", help="The namespace for the pods. [default: the context's]")
    ] = None,
    kube_registry: Annotated[
        str | None, _backend(metavar="HOST/REPOSITORY", help="Push built images here, for the cluster to pull.")
    ] = None,
    kube_settings: Annotated[
        Path | None, _backend(metavar="FILE", help="A YAML file of settings for the cluster.")
    ] = None,
) -> Fields:
    flags = {"context": kube_context, "namespace": kube_namespace, "registry": kube_registry}
    given = {name: value for name, value in flags.items() if value}
    if sandbox == "kubernetes":
        from benchreview.sandbox.kubernetes.settings import gather

        return {"sandbox": sandbox, "sandbox_settings": gather(kube_settings, given)}
    if given or kube_settings:
        raise Refusal("bad_flags", f"--kube-{next(iter(given), 'settings')} has no use without --sandbox kubernetes")
    return {"sandbox": sandbox}


TASK = (task_setup, variables, network)
"""For a command that starts a task's sandbox."""
REVIEWS = (concurrency, review_limits, reviewer_network)
"""For a command that starts reviews."""
