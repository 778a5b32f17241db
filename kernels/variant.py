"""Hold the constants of one build. Each build has its own process, which `loader` starts."""

import json
import os

_settings = json.loads(os.environ.get("OMICWB_KERNEL_VARIANT", "{}"))

BITS: int = _settings.get("bits", 2)
"""Bits per symbol."""
WORDS: int = _settings.get("words", 1)
"""64-bit words per k-mer."""
CHECKED: bool = _settings.get("checked", False)
"""Whether every access to a span is checked."""
