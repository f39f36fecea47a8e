"""How a compose file's services depend on each other, and what they share."""

from collections import Counter
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from benchreview.common.backends import CAPABILITIES
from benchreview.task.compose import MAIN, Dependency, Service, Volume
from benchreview.task.compose_file import LOG_VOLUMES

SUBNET = "172.29.0"
Services = Mapping[str, Service]


def completed(services: Services) -> dict[str, Service]:
    """With the dependencies and mounts that Compose and Harbor imply, and without optional ones that are absent."""

    def with_dependencies(service: Service) -> Service:
        implied = filter(None, [service.network_of, *(link.partition(":")[0] for link in service.links)])
        kept = {name: each for name, each in service.depends_on.items() if each.required or name in services}
        return service.model_copy(update={"depends_on": dict.fromkeys(implied, Dependency()) | kept})

    mounted = {volume.source for name in services if name != MAIN for volume in services[name].volumes}
    own = services[MAIN].volumes
    logs = [Volume(source=source, target=path) for source, path in LOG_VOLUMES.items() if source in mounted]
    logs = [volume for volume in logs if all(volume.target != other.target for other in own)]
    main = services[MAIN].model_copy(update={"volumes": [*own, *logs]})
    return {name: with_dependencies(main if name == MAIN else service) for name, service in services.items()}


def problems(services: Services) -> Iterator[str]:
    """Each starts with the service and the key that it is about."""
    main = services[MAIN]
    if needed := [name for name in main.cap_drop if name in ("ALL", *CAPABILITIES)]:
        yield f"{MAIN}.cap_drop: root keeps its rights over files and users, so {needed[0]} cannot be honoured"
    if main.read_only:
        yield f"{MAIN}.read_only: a read-only container for the agent cannot be honoured"
    addresses = Counter(address for service in services.values() for address in _fixed_addresses(service))
    for name, service in services.items():
        for other, dependency in service.depends_on.items():
            if other not in services:
                yield f"{name}.depends_on: there is no service {other}"
            if (other, dependency.condition) == (MAIN, "service_completed_successfully"):
                yield f"{name}.depends_on: {MAIN} runs until the trial ends, so it never completes"
        if name != MAIN and any(LOG_VOLUMES.get(each.source or "") == "/logs/verifier" for each in service.volumes):
            yield f"{name}.volumes: only the test may write the reward, so a mount of its logs cannot be honoured"
        if sum(addresses[address] for address in _fixed_addresses(service)) > 1 and len(services) > 1:
            yield f"{name}.networks: a service can have one ipv4_address, which no other service has"
    try:
        in_order(services)
    except CycleError as cycle:
        yield f"{cycle.args[1][0]}.depends_on: these wait for each other: {', '.join(cycle.args[1][1:])}"


def in_order(services: Services) -> list[str]:
    """Each service after those that it depends on."""
    return list(TopologicalSorter({name: service.depends_on for name, service in services.items()}).static_order())


def shared_volumes(services: Services, name: str, folder: Path) -> tuple[Volume, ...]:
    """The folders that this service and another both mount, and that one of them may write."""

    def is_shared(volume: Volume) -> bool:
        uses = [(user, it) for user in services for it in services[user].volumes if it.source == volume.source]
        is_file = volume.is_path and (folder / str(volume.source)).is_file()
        is_written = not all(it.read_only for _, it in uses)
        return is_written and not is_file and any(user != name for user, _ in uses)

    return tuple(volume for volume in services[name].volumes if volume.source and is_shared(volume))


def network_owner(services: Services, name: str) -> str:
    """The service whose address this one has."""
    return network_owner(services, other) if (other := services[name].network_of) else name


def place_on_network(services: Services, name: str) -> tuple[str, dict[str, str]]:
    """A service's address, and the address behind each name that it can reach."""
    fixed = {each: address for each, service in services.items() for address in _fixed_addresses(service)}
    free = (address for number in range(2, 255) if (address := f"{SUBNET}.{number}") not in fixed.values())
    addresses = {each: fixed.get(each) or next(free) for each in services}
    own, hosts = network_owner(services, name), dict[str, str]()
    links = [link.partition(":")[::2] for link in services[name].links]
    for each, service in services.items():
        if (owner := network_owner(services, each)) == own or services[owner].shares_a_network(services[own]):
            linked = (alias for target, alias in links if target == each and alias)
            hosts |= dict.fromkeys([each, *service.aliases, *linked], addresses[owner])
    return addresses[own], hosts


def _fixed_addresses(service: Service) -> set[str]:
    return {str(on.ipv4_address) for on in service.networks.values() if on.ipv4_address}
