"""The exceptions that users meet."""

from numbers import Integral

_LARGEST_COUNT = 10**18


class UserError(ValueError):
    """Something the user can put right. The message is one sentence that names the thing and the remedy."""


class DamagedIndexError(UserError):
    """A file of an index is missing or does not match its checksum."""

    def __init__(self, file: object, fault: str) -> None:
        super().__init__(file, fault)
        self.file, self.fault = str(file), fault

    def __str__(self) -> str:
        return f"The index file {self.file} {self.fault}; run `resight verify --repair` on the index."


class UndecodableError(Exception):
    """These bytes are not an image that can be read. The message is the reason, without the file's name."""


def require_count(subject: str, value: object) -> None:
    """Refuse anything but None or a whole number from 1 up."""
    if value is not None and (not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1):
        raise UserError(f"{subject} is {value!r}; give a whole number, at least 1.")
    if isinstance(value, Integral) and int(value) > _LARGEST_COUNT:
        raise UserError(f"{subject} is {value}; give at most 10^18.")
