"""Files that a component needs, such as a model or a dictionary."""

from abc import ABC, abstractmethod
from typing import NamedTuple


class Identity(NamedTuple):
    """Which version of a resource is in use. `stand_in` says what it replaces, if it is not the real thing."""

    fingerprint: str
    stand_in: str | None = None


class Resource(ABC):
    """Something to find or download before any training. Subclasses are frozen dataclasses, and raise `InputError`."""

    @abstractmethod
    def identify(self) -> Identity:
        """Say which version will be used, downloading as little as it takes to know."""

    def fetch(self) -> None:
        """Download whatever is still missing."""
        self.identify()
