"""What a phase of a trial may reach from its sandbox: allowed hosts, and models in place of a provider's key."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from benchreview.common.errors import Fault, LimitHit, Refusal
from benchreview.gateway import Gateway
from benchreview.gateway.failures import ProviderFault
from benchreview.gateway.models import keys, variable
from benchreview.sandbox import Backend, Sandbox
from benchreview.sandbox.base import Link
from benchreview.sandbox.tunnel import task_models
from benchreview.sandbox.tunnel.hosts import Allowlist, Phase, allowed_hosts, network_of
from benchreview.sandbox.tunnel.models import model_access
from benchreview.sandbox.tunnel.proxy import Proxy
from benchreview.sandbox.tunnel.streams import tunnel
from benchreview.sandbox.tunnel.variables import expand, needs_passing, references
from benchreview.task import Task
from benchreview.task.options import Options

CONNECTIONS = "connections.jsonl"


def _declared(task: Task, phase: Phase, *, oracle: bool) -> dict[str, str]:
    """If the sandbox's variables ask for a provider's key, only the test gets it. An agent needs it in `agent.env`."""
    settings = task.settings
    if phase == "agent":
        return settings.agent.env | (settings.oracle.env if oracle else {})
    shared = (settings.verifier.sandbox or settings.sandbox).env
    return {name: value for name, value in shared.items() if references([value])} | task.test_env


def _sandbox_variables(task: Task) -> list[dict[str, str]]:
    """The sandbox's own, and its MCP servers' variables and headers."""
    sandbox = task.settings.sandbox
    return [sandbox.env, *(declared for server in sandbox.mcp_servers for declared in (server.env, server.headers))]


def _all_declared(task: Task) -> Iterator[tuple[Task, Phase, dict[str, str]]]:
    """The variables of each agent, test and compose service, with the task or step and the phase that they run in."""
    for each in task.each_step:
        yield each, "agent", _declared(each, "agent", oracle=True)
        yield each, "verifier", _declared(each, "verifier", oracle=False)
        if each.test_stage:
            yield from ((each, "verifier", stage.settings.env) for stage in each.test_stage.sidecars)
    yield from ((task, "agent", stage.settings.env) for stage in task.stage.sidecars)


def check_access(task: Task, options: Options) -> None:
    """Refuse a task whose variables, hosts or models these options cannot give it."""
    for declared in _sandbox_variables(task):
        expand(declared, options, task)
    for name, key in keys().items():  # as from a compose file's env_file
        if any(key in value for stage in task.stages for value in stage.settings.env.values()):
            raise Refusal("key_passed", f"{task.path}: its own files hold {name}, and no key enters a container")
    for each, phase, declared in _all_declared(task):
        Allowlist(allowed_hosts(each, options, phase))
        env, sealed = expand(declared, options, each), network_of(each, options, phase) != "open"
        for provider in task_models.providers_asked(declared, options.pass_env)[:1]:
            task_models.preflight(provider, env, options, sealed=sealed)


def flags_needed(task: Task) -> list[str]:
    """The flags that give a task the variables, hosts and models that it asks for."""
    phases = [declared for _, _, declared in _all_declared(task)]
    names = [name for declared in (*_sandbox_variables(task), *phases) for name in needs_passing(declared)]
    flags: list[str] = []
    for declared in phases:
        for provider in task_models.providers_asked(declared)[:1]:
            names.append(variable(provider, "API_KEY"))
            defaults = {name: value.rpartition(":-")[2].removesuffix("}") for name, value in declared.items()}
            flags += filter(None, (task_models.flag_for(provider, name) for name in task_models.models_named(defaults)))
    networks = (each.network(phase) for each, phase, _ in _all_declared(task))
    if any(mode == "allowlist" and hosts for mode, hosts in networks):
        flags.append("--accept-task-hosts")
    return list(dict.fromkeys([*(f"--pass-env {name}" for name in names), *flags]))


@asynccontextmanager
async def access(
    backend: Backend,
    gateway: Gateway,
    sandbox: Sandbox,
    task: Task,
    phase: Phase,
    ledger: Path,
    *,
    oracle: bool = False,
    role: str | None = None,
    declared: dict[str, str] | None = None,
) -> AsyncIterator[dict[str, str]]:
    """Gives the phase's variables. Connections are logged beside `ledger`. With nothing to reach, no tunnel is opened.

    A compose service gives its own variables as `declared`.
    Raises `Fault` at the end if a model call went unanswered, since a test may turn that into a zero.
    """
    options = gateway.options
    if declared is None:
        declared = _declared(task, phase, oracle=oracle)
    role = role or ("agent" if phase == "agent" else "test")
    sealed = network_of(task, options, phase) != "open"
    providers = task_models.providers_asked(declared, options.pass_env)
    served = [task_models.ProviderEndpoints(gateway, provider, role, ledger, sealed) for provider in providers]
    try:
        async with AsyncExitStack() as tunnels:
            given: dict[str, str] = {}
            for endpoints in served:
                way = await tunnels.enter_async_context(model_access(backend, sandbox, endpoints))
                given |= task_models.stand_ins(endpoints.provider, way)
            env = expand(declared, options, task, given)
            for provider in providers:
                task_models.point_at(env, provider, given)
            # A phase that was given the network is in a sealed container if that has services, or is the agent's.
            if hosts := allowed_hosts(task, options, phase) if sealed or sandbox.spec.open_network else ["*"]:
                proxy = Proxy(Allowlist(hosts), role, ledger.with_name(CONNECTIONS))
                port = await tunnels.enter_async_context(tunnel(backend, sandbox, proxy))
                env |= _proxy_variables(port, proxy.allowlist, sandbox.spec.link, for_models=bool(served))
            yield env
    except LimitHit:  # such as a test that ran out of time while it waited for its model
        _raise_unanswered(served, phase)
        raise
    _raise_unanswered(served, phase)


def _raise_unanswered(served: list[task_models.ProviderEndpoints], phase: Phase) -> None:
    for fault in (fault for endpoints in served for fault in endpoints.faults()):
        if phase == "verifier":
            raise Fault(fault.code, f"a model call of the test failed: {fault.message}")
        is_outage = isinstance(fault, ProviderFault) and fault.code == "provider_error" and not fault.about_request
        if is_outage or fault.code == "cap_reached":  # an agent could cause any other fault, to escape a zero
            raise fault


def _proxy_variables(port: int, allowlist: Allowlist, link: Link | None, *, for_models: bool) -> Mapping[str, str]:
    """`localhost` is the sandbox, unless the allowlist names it. Then it is the controller, through the proxy."""
    own = [host for host in ("localhost", "127.0.0.1", "::1") if not allowlist.names(host)]
    services = [*link.hosts, *link.hosts.values()] if link else []
    direct = dict.fromkeys([*own, *(["127.0.0.1"] if for_models else []), *services])
    given = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{port}") | {"no_proxy": ",".join(direct)}
    return given | {name.upper(): value for name, value in given.items()} | {"NODE_USE_ENV_PROXY": "1"}
