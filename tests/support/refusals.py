"""Failures as the providers word them, from their documentation, their source and public bug reports."""

from support.model_server import Fail


def _openai(status, code, message):
    return Fail(status, body={"error": {"message": message, "type": "invalid_request_error", "code": code}})


def _anthropic(status, kind, message):
    return Fail(status, body={"type": "error", "error": {"type": kind, "message": message}})


def _gemini(status, name, message, *details):
    return Fail(status, body=[{"error": {"code": status, "message": message, "status": name, "details": details}}])


def gemini_quota(period, delay):
    violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    message = "You exceeded your current quota, please check your plan and billing details. " * 9
    return _gemini(429, "RESOURCE_EXHAUSTED", message, {"violations": [violation]}, {"retryDelay": delay})


FULL_CONTEXT = {
    "anthropic": _anthropic(400, "invalid_request_error", "prompt is too long: 213462 tokens > 200000 maximum"),
    "openai": _openai(400, "context_length_exceeded", "Your input exceeds the context window of this model."),
    "gemini": _gemini(400, "INVALID_ARGUMENT", "The input token count (1196265) exceeds the maximum allowed."),
    "vllm": _openai(400, 400, "This model's maximum context length is 4096 tokens."),
    "llama.cpp": _openai(400, 400, "the request exceeds the available context size, try increasing it"),
    "proxy": Fail(413),
}
NO_IMAGES = {
    "openai": _openai(400, None, "Invalid content type. image_url is only supported by certain models."),
    "deepseek": _openai(400, None, "unknown variant `image_url`, expected `text`"),
    "openrouter": _openai(404, 404, "No endpoints found that support image input"),
    "ollama": _openai(500, None, "this model is missing data required for image input"),
}
NO_ACCESS = {
    "anthropic key": _anthropic(401, "authentication_error", "invalid x-api-key"),
    "anthropic model": _anthropic(404, "not_found_error", "model: claude-nope"),
    "anthropic credit": _anthropic(400, "invalid_request_error", "Your credit balance is too low to access the API."),
    "openai credit": _openai(429, "insufficient_quota", "You exceeded your current quota."),
    "gemini key": _gemini(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    "gemini day": gemini_quota("Day", "20s"),
    "openrouter model": _openai(400, 400, "lab/nope is not a valid model ID"),
}
NO_REASONING = _openai(400, None, '"llama3.1" does not support thinking')
OVERLOADED = _anthropic(529, "overloaded_error", "Overloaded")
