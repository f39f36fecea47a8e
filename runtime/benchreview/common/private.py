"""Files of a user's folder that never go into a sandbox, where a model could read them."""

import re

_SECRETS = re.compile(r"(?i)\.env(rc)?|\.env\.(?!(example|sample|template)$).+|.+\.env")


def is_private(name: str) -> bool:
    """Whether a file or folder of this name is a `.env` file or git's own, whose settings may hold a password."""
    return name.lower() == ".git" or bool(_SECRETS.fullmatch(name))
