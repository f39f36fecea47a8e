"""Flags for where sandboxes run."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from benchreview.cli.flags import Fields


def backend(
    sandbox: Annotated[Literal["docker", "kubernetes"], Option(help="Where sandboxes run.")] = "docker",
    kube_context: Annotated[str | None, Option(metavar="NAME", help="A context of your kubeconfig.")] = None,
    kube_namespace: Annotated[str | None, Option(metavar="NAME", help="In place of the context's.")] = None,
    kube_registry: Annotated[
        str | None, Option(metavar="HOST/REPOSITORY", help="Where built images are pushed for the cluster.")
    ] = None,
    kube_settings: Annotated[
        Path | None, Option(metavar="FILE", help="These and other settings for the cluster, in YAML.")
    ] = None,
) -> Fields:
    flags = {"context": kube_context, "namespace": kube_namespace, "registry": kube_registry}
    given = {name: value for name, value in flags.items() if value}
    if sandbox == "kubernetes":
        from benchreview.sandbox.kubernetes.settings import gather

        return {"sandbox": sandbox, "sandbox_settings": gather(kube_settings, given)}
    if given or kube_settings:
        from benchreview.common.errors import Refusal

        raise Refusal("bad_flags", f"--kube-{next(iter(given), 'settings')} has no use without --sandbox kubernetes")
    return {"sandbox": sandbox}
