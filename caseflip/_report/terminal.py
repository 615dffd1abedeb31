"""Text that any console can print."""

import sys

_PLAIN = {"→": "->", "≈": "~", "…": "...", "«": "<<", "»": ">>"}


def printable(text: str) -> str:
    """`print` raises on a character that the console's encoding lacks, as on Windows with cp1252."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = {ord(sign): plain for sign, plain in _PLAIN.items() if not sign.encode(encoding, "ignore")}
    return text.translate(lacking).encode(encoding, "backslashreplace").decode(encoding)
