"""These tests run against the cluster that scripts/test-kubernetes.sh starts."""

import json
import os
import secrets
import subprocess

import pytest

from benchreview.sandbox import connect
from benchreview.task.options import Options


class Namespace:
    """One test's own, with the shipped role. `kubectl` has an administrator's rights, and the product has the role's."""

    def __init__(self, folder):
        self.name = f"test-{secrets.token_hex(4)}"
        self.settings = {"namespace": self.name, "helper_image": "localhost/busybox:test", "cpu_share": 0.02}
        self._file = folder / "cluster.yaml"
        role, binding = self.get("role/controller", "rolebinding/controller", "--namespace=benchreview")["items"]
        rbac = "rbac.authorization.k8s.io/v1"
        self.create(
            ("v1", "Namespace", self.name, {}),
            (rbac, "Role", "controller", {"rules": role["rules"]}),
            (rbac, "RoleBinding", "controller", {"roleRef": binding["roleRef"], "subjects": binding["subjects"]}),
        )
        self.kubectl("wait", "serviceaccount/default", "--for=create")

    def kubectl(self, *args, stdin=None, check=True):
        admin = f"{os.environ['TEST_CLUSTER']}/admin.yaml"
        command = ["kubectl", "--kubeconfig", admin, "--namespace", self.name, *args]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=check).stdout

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "--output=json"))

    def create(self, *objects):
        items = [
            {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **rest} for api, kind, name, rest in objects
        ]
        self.kubectl("create", "--filename=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def names(self, kinds="pods", *args):
        return self.kubectl("get", kinds, "--output=name", *args).split()

    def connect(self, **settings):
        return connect(Options(sandbox="kubernetes", sandbox_settings=self.settings | settings))

    def flags(self, **settings):
        self._file.write_text(json.dumps(self.settings | settings))
        return "--sandbox", "kubernetes", "--kube-settings", self._file


@pytest.fixture
def namespace(tmp_path):
    return Namespace(tmp_path)


@pytest.fixture
def registry():
    return f"{os.environ['TEST_REGISTRY']}/benchreview"


@pytest.fixture(scope="session")
async def backend():
    """In the kubeconfig's own namespace."""
    settings = {"helper_image": "localhost/busybox:test", "cpu_share": 0.02}
    async with connect(Options(sandbox="kubernetes", sandbox_settings=settings)) as backend:
        yield backend


@pytest.fixture
async def image(backend):
    return await backend.pull("debian:bookworm-slim")
