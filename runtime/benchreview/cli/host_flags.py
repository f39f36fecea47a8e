"""Flags for the hosts that a sealed sandbox may reach."""

from typing import Annotated

from typer import Option

from benchreview.cli.flags import Fields


def host_access(
    allow_host: Annotated[
        list[str] | None, Option(metavar="HOST", help="Let the agent reach this host through a proxy. Repeatable.")
    ] = None,
    test_allow_host: Annotated[list[str] | None, Option(metavar="HOST", help="The same for the test.")] = None,
    accept_task_hosts: Annotated[
        bool, Option("--accept-task-hosts", help="Also allow the hosts that a task lists for each phase.")
    ] = False,
) -> Fields:
    from benchreview.tunnel.hosts import Allowlist

    agent, test = (
        [host for text in given or [] for host in text.split(",")] for given in (allow_host, test_allow_host)
    )
    Allowlist(agent + test)  # refuses a malformed one
    return {"allow_hosts": agent, "test_allow_hosts": test, "accept_task_hosts": accept_task_hosts}
