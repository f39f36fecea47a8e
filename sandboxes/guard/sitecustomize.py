"""Loads the import guard, then the image's own sitecustomize, which this file hides."""

import sys

if sys.version_info[0] >= 3:
    import os

    from _bench_guard import PathFinder

    _spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != os.path.dirname(__file__)])
    if _spec and _spec.loader:
        _module = type(sys)("sitecustomize")
        _module.__file__ = _spec.origin
        _spec.loader.exec_module(_module)
