"""The one door to models: the allowlist, the keys, the check on each request, the caps and the ledger."""

from benchreview.gateway.door import Door, Entrance, Gateway, Reply, admit
from benchreview.gateway.models import Api, Route, route

__all__ = ["Api", "Door", "Entrance", "Gateway", "Reply", "Route", "admit", "route"]
