"""Calling an endpoint in the test's own process."""

import json
from dataclasses import dataclass

import httpx2

PATHS = {"anthropic": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}


def body_for(api, model, **more):
    said = {"input" if api == "responses" else "messages": [{"role": "user", "content": "Hello."}]}
    return {"model": model, **said, **({"max_tokens": 100} if api == "anthropic" else {}), **more}


@dataclass
class Answer:
    status: int
    text: str


async def post(endpoint, path, body, headers=None, method="POST"):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    async with endpoint.request(method, path, headers or {}, content) as reply:
        return Answer(reply.status, b"".join([chunk async for chunk in reply.body]).decode())


async def ask(endpoint, api=None, **more):
    api = api or endpoint.route.api
    return await post(endpoint, PATHS[api], body_for(api, endpoint.route.name, **more))


def sdk_settings(endpoint, base_url):
    """For a provider's own SDK, which then reads what the endpoint says."""

    class Transport(httpx2.AsyncBaseTransport):
        async def handle_async_request(self, request):
            async with endpoint.request("POST", request.url.path, request.headers, await request.aread()) as reply:
                content = b"".join([chunk async for chunk in reply.body])
            return httpx2.Response(reply.status, headers={"content-type": reply.content_type}, content=content)

    client = httpx2.AsyncClient(transport=Transport(), trust_env=False)
    return {"api_key": "token", "base_url": base_url, "http_client": client, "max_retries": 0}
