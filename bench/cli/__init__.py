"""The `parry` command."""
