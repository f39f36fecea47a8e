"""The connection to a cluster. The official client supplies the configuration, the credentials and the transport.

Objects stay plain JSON: the client's typed models take a second to import, and more to build for each watch event.
"""

import json
import os
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import anyio
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from tenacity import retry, retry_if_exception, stop_after_delay, wait_random_exponential

from benchreview.common.errors import Fault, Refusal
from benchreview.sandbox.kubernetes.settings import ClusterSettings

Json = dict[str, Any]

EXEC_PROTOCOL = "v5.channel.k8s.io"
"""The first version of the protocol that can close a command's input. Kubernetes has had it since 1.30."""

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_WATCH_SEC = 60


class ApiError(Fault):
    """`status` is HTTP's, or 0 where no answer came. `reason` is the API's own word for it."""

    def __init__(self, status: int, message: str, reason: str = "") -> None:
        super().__init__("cluster_error", f"the cluster {'refused' if status else 'did not answer'}: {message}")
        self.status, self.reason = status, reason


def _is_temporary(error: BaseException) -> bool:
    """A conflict comes of pods that race for one quota."""
    return isinstance(error, ApiError) and (error.status in (0, 429, 500, 502, 503, 504) or error.reason == "Conflict")


@contextmanager
def _named_failures() -> Iterator[None]:
    try:
        yield
    except aiohttp.WSServerHandshakeError as error:
        raise ApiError(error.status, f"exec in a pod (HTTP {error.status})") from error
    except (aiohttp.ClientError, OSError) as error:
        raise ApiError(0, str(error) or type(error).__name__) from error


async def _check(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        status = await response.json() if response.content_type == "application/json" else {}
        raise ApiError(response.status, status.get("message") or str(response.reason), status.get("reason", ""))


class Api:
    """Calls to the API server. Each path, such as `pods/NAME`, is relative to one namespace."""

    def __init__(self, configuration: Any, namespace: str) -> None:
        self.namespace = namespace
        self.host: str = configuration.host
        self._configuration = configuration
        # With no limit, since each running command holds a connection. One event of a watch can pass a megabyte.
        connector = aiohttp.TCPConnector(limit=0, ssl=RESTClientObject(configuration).ssl_context)
        self._session = aiohttp.ClientSession(connector=connector, trust_env=True, read_bufsize=2**21)

    @classmethod
    async def connect(cls, settings: ClusterSettings) -> "Api":
        """Log in with the kubeconfig, as kubectl does, or else with the service account of the pod that we run in."""
        configuration: Any = Configuration()
        source = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        try:
            if "KUBECONFIG" not in os.environ and not Path(source).exists() and _OWN_NAMESPACE.exists():
                config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
                return cls(configuration, settings.namespace or _OWN_NAMESPACE.read_text().strip())
            loader = await config.load_kube_config(source, settings.context, configuration)  # type: ignore[no-untyped-call]
            configuration.refresh_api_key_hook = _Refresher(loader).refresh
            namespace = settings.namespace or loader.current_context["context"].get("namespace") or "default"
            return cls(configuration, namespace)
        except Exception as error:  # the client lets YAML's, SSL's and its own errors through
            raise Refusal("no_cluster", f"{source}: not a usable kubeconfig: {error}") from None

    async def aclose(self) -> None:
        await self._session.close()

    async def _address(self, path: str) -> Json:
        configuration = self._configuration
        group = "apis/batch/v1" if path.startswith("jobs") else "api/v1"
        logins = (await configuration.auth_settings()).values()
        return {
            "url": f"{self.host}/{group}/namespaces/{self.namespace}/{path}",
            "headers": {login["key"]: login["value"] for login in logins},
            "proxy": configuration.proxy,
            "server_hostname": configuration.tls_server_name,
        }

    async def call_once(self, method: str, path: str, body: Json | None = None, **query: str | int) -> Json:
        request = await self._address(path)
        if method == "PATCH":
            request["headers"]["Content-Type"] = "application/merge-patch+json"
        timeout = aiohttp.ClientTimeout(total=90, sock_connect=15)
        with _named_failures():
            async with self._session.request(method, json=body, params=query, timeout=timeout, **request) as response:
                await _check(response)
                return dict(await response.json()) if response.content_type == "application/json" else {}

    @retry(
        retry=retry_if_exception(_is_temporary),
        wait=wait_random_exponential(0.25, 15),
        stop=stop_after_delay(120),
        sleep=anyio.sleep,
        reraise=True,
    )
    async def call(self, method: str, path: str, body: Json | None = None, **query: str | int) -> Json:
        """Backs off while the API server is busy or away."""
        return await self.call_once(method, path, body, **query)

    async def create(self, path: str, manifest: Json) -> Json:
        try:
            return await self.call("POST", path, manifest, fieldValidation="Strict")
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        return await self.call("GET", f"{path}/{manifest['metadata']['name']}")  # the first answer was lost

    async def watch(self, path: str, **query: str) -> AsyncIterator[Json]:
        """Events for about a minute, so that a connection which has died in silence is soon noticed."""
        params = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SEC), **query}
        request, timeout = await self._address(path), aiohttp.ClientTimeout(total=_WATCH_SEC + 30)
        with _named_failures():
            async with self._session.get(params=params, timeout=timeout, **request) as response:
                await _check(response)
                async for line in response.content:
                    if (event := json.loads(line))["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"]["message"])
                    yield event

    async def exec(self, pod: str, container: str, argv: Sequence[str]) -> aiohttp.ClientWebSocketResponse:
        streams = [(name, "true") for name in ("stdin", "stdout", "stderr")]
        params = [("container", container), *streams, *(("command", word) for word in argv)]
        request = await self._address(f"pods/{pod}/exec")
        with _named_failures():
            return await self._session.ws_connect(params=params, protocols=[EXEC_PROTOCOL], **request)


class _Refresher:
    """Renews a login that expires, such as a cloud provider's, which the asynchronous client leaves to its caller."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._lock = anyio.Lock()
        self._loaded = time.time()

    async def refresh(self, configuration: Any) -> None:
        async with self._lock:
            if time.time() > self._loaded + 60:
                try:
                    await self._loader.load_and_set(configuration)
                except Exception as error:
                    raise ApiError(401, f"the kubeconfig's login could not be renewed: {error}") from error
                self._loaded = time.time()
