"""The one door to models: the allowlist, the keys, the check on each request and the ledger."""

from benchreview.gateway.door import Door, Gateway, Reply
from benchreview.gateway.models import Route, route

__all__ = ["Door", "Gateway", "Reply", "Route", "route"]
