"""The machine's own Chromium, which scripts/setup-browser.sh installs, and typing in it."""

import shutil


def chromium():
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, "no Chromium on PATH: run scripts/setup-browser.sh"
    return found


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
