"""One class for each model API."""

from benchreview.gateway.apis.base import ModelApi
from benchreview.gateway.apis.chat import Chat
from benchreview.gateway.apis.messages import Messages
from benchreview.gateway.apis.parts import Json
from benchreview.gateway.apis.responses import Responses
from benchreview.gateway.models import Api

APIS: dict[Api, ModelApi] = {api.name: api for api in (Messages(), Responses(), Chat())}
