"""The program that records a test's fetches and replays them, in front of made-up programs that show each call."""

import pytest

from benchreview.common.files import DATA
from support.tasks import make_task, passes_if

pytestmark = pytest.mark.container

FAKE = """#!/bin/bash
[ ! -e /offline ] || exit 6
case "${0##*/} $*" in
    "git clone"*) mkdir ${3:-kit} && echo cloned >${3:-kit}/file ;;
    "wget -q https"* | "curl -LO"*) echo named >tool.tgz ;;
    "wget -O"* | "curl -o"*) echo given >$2 ;;
    *) echo printed ;;
esac
"""
CALLS = """
cd $(mktemp -d)
{
    git clone https://x.test/kit.git && cat kit/file
    git clone https://x.test/kit.git $PWD/other && cat other/file
    wget -q https://x.test/tool.tgz?a=1 && cat tool.tgz && rm tool.tgz
    curl -LO https://x.test/tool.tgz && cat tool.tgz
    wget -O $PWD/a https://x.test/a && cat a
    curl -o $PWD/b https://x.test/b && cat b
    wget -qO- https://x.test/c
    curl http://localhost:8000/ || echo live
    curl http://mapped.test/ || echo live
    curl -d @answer https://x.test/grade || echo live
} | xargs
"""


def test_fetches_are_replayed_and_other_calls_are_not(bench, tmp_path):
    test = f"""#!/bin/bash
        mkdir -p /fake /.bench/tools/bin && cp /tests/shim.sh /.bench/tools && echo 127.0.0.1 mapped.test >>/etc/hosts
        for name in git wget curl; do install /tests/fake.txt /fake/$name; done
        export PATH=/.bench/tools/bin:/fake:$PATH
        /.bench/tools/shim.sh
        BENCH_RECORD=1 bash /tests/calls.txt >/logs/verifier/recorded
        touch /offline
        bash /tests/calls.txt >/logs/verifier/replayed
        {passes_if("[ ! -e /.bench/tools/bin/dnf ]")}"""
    shim = (DATA / "sandboxes/offline/shim.sh").read_text()
    files = {"verifier/shim.sh": shim, "verifier/fake.txt": FAKE, "verifier/calls.txt": CALLS}
    task = make_task(tmp_path / "task", solve=None, test=test, files=files, sandbox={"network_mode": "no-network"})

    trial = bench.trial(task, "-a", "nop")

    fetched = "cloned cloned named named given given printed"
    assert (trial["dir"] / "verifier/recorded").read_text() == f"{fetched} printed printed printed\n"
    assert (trial["dir"] / "verifier/replayed").read_text() == f"{fetched} live live live\n"
    assert trial["status"] == "passed"
