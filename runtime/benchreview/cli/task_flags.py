"""Flags for what a task's agent and test may reach."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from benchreview.cli.flags import Fields


def task_access(
    test_isolation: Annotated[
        Literal["strict", "fresh", "shared"] | None,
        Option(help="Test at this level. [default: the strictest that the oracle passes]"),
    ] = None,
    open_network: Annotated[bool, Option("--open-network", help="Give the agent the network.")] = False,
    test_open_network: Annotated[bool, Option("--test-open-network", help="Give the test the network.")] = False,
    sealed: Annotated[
        bool, Option("--sealed", help="Keep the network closed for a task that declares it and has no oracle.")
    ] = False,
    skills: Annotated[bool, Option("--skills", help="Give the agent the task's environment/skills.")] = False,
    skills_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Give the agent the skills in this folder, in place of the task's.")
    ] = None,
    build_arg: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Set an ARG of the task's Dockerfile. Repeatable.")
    ] = None,
    pass_env: Annotated[
        list[str] | None, Option(metavar="NAME", help="Let tasks read this variable as ${NAME}. Repeatable.")
    ] = None,
    artifact: Annotated[
        list[str] | None, Option(metavar="PATH", help="Also keep this path of the agent's sandbox. Repeatable.")
    ] = None,
) -> Fields:
    from benchreview.task.skills import read_skills

    if not all(re.fullmatch(r"\w+=.*", given) for given in build_arg or ()):
        raise BadParameter("expected NAME=VALUE, on one line", param_hint="--build-arg")
    if sealed and (open_network or test_open_network):
        raise BadParameter("cannot be combined with --open-network or --test-open-network", param_hint="--sealed")
    return {
        "test_isolation": test_isolation,
        "open_network": open_network,
        "test_open_network": test_open_network,
        "sealed": sealed,
        "skills": skills,
        "skills_dir": skills_dir and read_skills(skills_dir),
        "build_args": tuple(tuple(given.split("=", 1)) for given in build_arg or ()),
        "pass_env": pass_env or (),
        "artifacts": artifact or (),
    }
