"""Testing a reviewer on work whose verdict is known."""
