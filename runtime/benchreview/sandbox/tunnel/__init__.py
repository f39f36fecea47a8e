"""A way out of a sealed sandbox that ends in the controller: a loopback port, carried over the exec stream."""

from benchreview.sandbox.tunnel.models import ModelAccess, model_access
from benchreview.sandbox.tunnel.streams import tunnel, with_direct_loopback
