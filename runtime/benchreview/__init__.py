"""Grade AI agents' work with a test and a sealed, validated reviewer."""

__version__ = "0.1.0"
