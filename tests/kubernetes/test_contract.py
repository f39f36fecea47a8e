import pytest

from support.sandbox_contract import SandboxContract

pytestmark = pytest.mark.kubernetes


class TestKubernetes(SandboxContract):
    pass
