"""A task that needs a current BuildKit. `make test-engines` runs it."""

import pytest

from support.tasks import PLAIN, make_task

SYNTAX = """\
COPY --chmod=755 <<'END' /usr/local/bin/answer
#!/bin/sh
cat /opt/answer
END
RUN --mount=type=cache,target=/cache --mount=type=bind,source=seed,target=/seed <<END
cp /seed /opt/answer
END
"""


@pytest.mark.engines
def test_a_task_with_here_documents_and_mounts(bench, tmp_path):
    files = {"environment/seed": "42\n"}
    task = make_task(tmp_path / "t", dockerfile=PLAIN + SYNTAX, solve="answer >/app/answer.txt", files=files)
    assert bench.trial(task)["status"] == "passed"
