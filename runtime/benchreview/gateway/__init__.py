"""The one door to models: the allowlist, the keys, the check on each request, the caps and the ledger."""

from benchreview.gateway.door import Door, Gateway, Reply, admit
from benchreview.gateway.models import Api, Route, route

__all__ = ["Api", "Door", "Gateway", "Reply", "Route", "admit", "route"]
