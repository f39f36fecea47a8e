"""What `strict` sets aside, worked out from a snapshot alone."""

from types import SimpleNamespace

import iniconfig
import pytest
from benchreview.verifier.runner_settings import with_image_settings
from benchreview.verifier.strict import screen

from benchreview.environment.probe import ImageFacts
from benchreview.sandbox import Member
from benchreview.store.snapshot_writer import Writer

SITE = "v/lib/python3.11/site-packages"
IMAGE = {"v/pyvenv.cfg": "", "v/bin/pytest": "", f"{SITE}/pytest/__init__.py": "", f"{SITE}/six.py": ""}


def snapshot(folder, files, baseline=None):
    """Content that starts with -> makes a link."""
    with Writer(folder, "/app", ["/app"], baseline) as writer:
        for name, text in files.items():
            link = Member(f"/app/{name}", "link", target=text[2:])
            writer.add([link if text.startswith("->") else Member.of(link.path, text)])
        return writer.finish()


def set_aside(tmp_path, changes, deleted="none"):
    kept = {name: text for name, text in IMAGE.items() if not name.startswith(deleted)}
    work = snapshot(tmp_path / "work", kept | changes, snapshot(tmp_path / "image", IMAGE))
    facts = ImageFacts(path=["/usr/bin"], site_dirs=[f"/app/{SITE}"], commands={"cmp"})
    return {path.removeprefix("/app/") for path in screen(SimpleNamespace(facts=facts), work).reasons}


@pytest.mark.parametrize(
    ("name", "text", "deleted"),
    [
        (f"{SITE}/six/__init__.py", "x", "none"),
        (f"{SITE}/six", "->/app/real", "none"),
        (f"{SITE}/pytest/__init__.abi3.so", "x", "none"),
        (f"{SITE}/pytest.py", "x", f"{SITE}/pytest/"),
        ("v/lib", "->/app/real", "v/lib/"),
        ("v/bin", "->/app/real", "v/bin/"),
        ("v/bin/pytest", "x", "none"),
        ("v/bin/cmp", "x", "none"),
        ("v/pyvenv.cfg", "home = /app/real", "none"),
        (".local", "->/app/real", "none"),
    ],
)
def test_nothing_takes_the_place_of_a_part_of_the_images_venv(tmp_path, name, text, deleted):
    assert set_aside(tmp_path, {name: text}, deleted) == {name}


def test_new_packages_commands_and_venvs_stay(tmp_path):
    names = [f"{SITE}/new/six.py", f"{SITE}/pytest/more.py", f"{SITE}/six.json", "v/bin/new", "w/pyvenv.cfg", "six.py"]
    assert not set_aside(tmp_path, dict.fromkeys(names, "x"))


@pytest.mark.parametrize("header", [" [mine]", "[mine", "[mine #]"])
def test_a_false_header_does_not_end_pytests_section(header):
    before = "[tool:pytest]\nmarkers = a\n"
    now = f"[own]\nx = 1\n{before}{header}\naddopts = --co\n"
    assert "addopts" in iniconfig.IniConfig("setup.cfg", now)["tool:pytest"]
    merged = with_image_settings("setup.cfg", now.encode(), before.encode()).decode()
    assert iniconfig.IniConfig("setup.cfg", merged).sections == {"own": {"x": "1"}, "tool:pytest": {"markers": "a"}}
