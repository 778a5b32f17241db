"""Look after a lake: list, register, verify, back up, clean and remove."""
