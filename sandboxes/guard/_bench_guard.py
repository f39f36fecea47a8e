"""Keeps modules that the agent added from standing in for a test's own. Runs in the test's container, on Python 3.6+.

Where Python would import a module that the agent added:

1. The agent's own code gets it, as it did for the agent. If its name is also that of another module (a helper called
   statistics.py), it is loaded under a private name, so that the test and its libraries still get the other.
2. Any other code gets the module that Python would have found without it, if there is one.
3. If there is none, the test's own code gets it: that is how a test imports a solution. A library gets it only if told
   to load it by name, or once the agent's code is running in the process anyway. So an optional import finds nothing.

A process whose main program the agent wrote is left alone.
"""

# Only modules that are loaded already: PYTHONPATH may put the workspace ahead of the standard library.
import _frozen_importlib as bootstrap
import builtins
import os
import sys
from _frozen_importlib_external import PathFinder, spec_from_file_location

with open(os.path.join(os.path.dirname(__file__), "work"), "rb") as _file:
    _listing = os.fsdecode(_file.read()).split("\0")
ADDED = {item[1:] for item in _listing if item[:1] == "a"}
WRITTEN = {item[1:] for item in _listing}
del _listing

STANDARD_LIBRARY = os.path.dirname(os.__file__)
LOADERS = (
    *("runpy", "pickle", "unittest", "mock", "pkgutil", "doctest", "multiprocessing", "joblib", "cloudpickle", "dill"),
    *("torch.serialization", "_pytest.pathlib", "_pytest.monkeypatch", "_pytest.outcomes", "_pytest.main"),
)
"""Libraries whose job is to load a module that their caller names."""
PRIVATE = "_of_the_work"
_path, sys.path = sys.path, [STANDARD_LIBRARY, os.path.join(STANDARD_LIBRARY, "lib-dynload")]
try:
    from opcode import opmap
finally:
    sys.path = _path

_find_spec = PathFinder.find_spec
_import = builtins.__import__
_work_is_running = False
_contested = {}
_real = {}


def _among(path, paths):
    path = os.path.abspath(path)
    if path not in _real:
        _real[path] = os.path.realpath(path)
    return path in paths or _real[path] in paths


def _is_work(filename):
    return bool(filename) and _among(filename, WRITTEN)


def _was_added(path):
    """The agent made it, or a link on the way to it."""
    folder = os.path.abspath(path)
    while folder.strip("/"):
        folder = os.path.dirname(folder)
        if folder in ADDED and os.path.islink(folder):
            return True
    return _among(path, ADDED)


def _is_added(spec):
    places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or ())
    return bool(places) and all(_was_added(place) or _in_added_archive(place) for place in places)


def _in_added_archive(place):
    return any(_was_added(place.partition(end + "/")[0] + end) for end in (".zip", ".egg") if end + "/" in place)


def _main_is_work():
    return _is_work(getattr(sys.modules.get("__main__"), "__file__", None))


def _other(name, path, target=None):
    """What Python would find if the agent had added nothing."""
    entries = []
    for entry in path:
        spec = _find_spec(name, [entry], target)
        if not (spec and _is_added(spec)):
            entries.append(entry)
    return _find_spec(name, entries, target)


def _importer():
    frame = sys._getframe(2)
    while frame.f_back and (
        frame.f_globals.get("__name__", "").partition(".")[0] in ("importlib", "_frozen_importlib", __name__)
        or frame.f_code.co_filename.startswith("<frozen importlib")
        or frame.f_code.co_name == "find_spec"
    ):
        frame = frame.f_back
    return frame


def _may_import(name, frame):
    filename = frame.f_code.co_filename
    library = filename.startswith((STANDARD_LIBRARY + "/", "<frozen")) or "-packages/" in filename
    if not library or _work_is_running or "." in name:
        return True
    if frame.f_code.co_code[frame.f_lasti] == opmap["IMPORT_NAME"]:
        return False
    module = frame.f_globals.get("__name__", "") + "."
    words = " ".join(getattr(sys, "argv", ())).translate({ord(sign): " " for sign in "=:./"}).split()
    return name in words or module.startswith(tuple(loader + "." for loader in LOADERS))


def find_spec(_finder, name, path=None, target=None):
    global _work_is_running
    spec = _find_spec(name, path, target)
    if not spec or not _is_added(spec) or _main_is_work():
        return spec
    frame = _importer()
    other = _other(name, sys.path if path is None else path, target)
    if other and (other.has_location or not spec.has_location):
        return other
    if not _may_import(name, frame):
        return other
    _work_is_running = _work_is_running or spec.has_location
    return spec


def _private_twin(name):
    """The agent's module of this name, where another module has the name too."""
    key = (name, tuple(sys.path))
    if key not in _contested:
        spec = None if name in sys.builtin_module_names else _find_spec(name, [p for p in sys.path if _is_root(p)])
        _contested[key] = spec if spec and spec.has_location and _is_added(spec) and _other(name, sys.path) else None
    spec = _contested[key]
    if spec and name + PRIVATE not in sys.modules:
        bootstrap._load(spec_from_file_location(name + PRIVATE, spec.origin))
    return spec


_FOLDERS = {os.path.dirname(path) for path in WRITTEN}


def _is_root(entry):
    return _among(entry, _FOLDERS) and not entry.endswith("-packages")


def guarded_import(name, globals=None, locals=None, fromlist=(), level=0):
    global _work_is_running
    if not level and globals and _is_work(globals.get("__file__")) and not _main_is_work():
        _work_is_running = True
        top, dot, rest = name.partition(".")
        if top not in _LOADED_AT_START and _private_twin(top):
            name = top + PRIVATE + dot + rest
    return _import(name, globals, locals, fromlist, level)


_LOADED_AT_START = set(sys.modules)  # the agent's own programs could not replace these either

if ADDED:
    PathFinder.find_spec = classmethod(find_spec)  # as the original: pytest keeps it on a class of its own
    builtins.__import__ = guarded_import
