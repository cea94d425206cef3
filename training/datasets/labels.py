"""Names that people type into a manifest."""

import unicodedata


def label(text: str) -> str:
    """One spelling for all ways to type a name: in any letter case and spacing, with accents joined or apart."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
