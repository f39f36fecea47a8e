"""The builtin reviewer's commands are started by the helper, and must behave as the engine's would."""

import platform
from functools import partial

import pytest

from benchreview.sandbox import Spec, connect, helper
from benchreview.task.options import Options
from support.cli import report_of
from support.model_server import MODELS, bash, turns
from support.tasks import RUBRIC, make_task

pytestmark = pytest.mark.container

REACH = "for path in /proc/{1,$(cut -d' ' -f4 /proc/$PPID/stat)}/{fd/0,fd/1,mem}; do : <$path || : >>$path; done"


@pytest.mark.anyio
async def test_commands_through_the_helper():
    async with connect(Options()) as backend:
        image, mount = await backend.pull("debian:bookworm-slim"), await helper.mount(backend, platform.machine())
        spec = Spec(image, "reviewer", mounts=(mount,))
        async with backend.open(spec) as sandbox, helper.helper_in(sandbox, first=True) as hands:
            run = partial(hands.exec, user="65534:65534", cwd="/tmp", env={"X": "$y'"}, timeout=60)

            said = await run('echo "$(id -u) $PWD $X"; echo error >&2; exit 3')
            assert (said.stdout, said.exit_code) == ("65534 /tmp $y'\nerror\n", 3)
            assert (await run(REACH)).stdout.count("Permission denied") == 12
            assert (await run(f"wc -c <<<{'x' * 200_000}")).stdout == "200001\n"

            await run("(until [ -e go ]; do sleep 0.05; done; echo late; touch alive) &")
            assert (await run("touch go; until [ -e alive ]; do sleep 0.05; done")).exit_code == 0

            assert (await run("tail -f /dev/null & timeout 600 tail -f /dev/null", timeout=1)).timed_out
            gone = "while grep -qsxz 'tai[l]' /proc/[0-9]*/cmdline; do sleep 0.05; done"
            assert (await run(gone)).exit_code == 0


def test_a_reviewer_that_runs_out_of_time_within_a_command(bench, model_server, tmp_path):
    model = model_server(turns(*[bash("sleep 600")] * 3))
    flags = "--reviewer-model", MODELS["chat"], "--reviewer-timeout-sec", 2

    trial = bench.trial(make_task(tmp_path / "t", rubric=RUBRIC), *flags, env=model.env, code=1)

    assert report_of(trial)["error"]["code"] == "reviewer_timeout"
