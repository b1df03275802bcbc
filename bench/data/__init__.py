"""Data sets, users' files, downloads, synonyms and tagging."""
