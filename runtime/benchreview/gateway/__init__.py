"""The one endpoint to models: the allowlist, the keys, the check on each request, the caps and the ledger."""

from benchreview.gateway.endpoint import Endpoint, Gateway, ModelService, Reply, admit
from benchreview.gateway.models import Api, Route, route
