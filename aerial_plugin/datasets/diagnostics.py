"""Errors and warnings about a dataset, each with its file and line."""

from __future__ import annotations

from typing import NamedTuple

from ..utils.errors import InputError
from ..utils.grouping import group_items

_MAX_RAISED_ERRORS = 5


class Diagnostic(NamedTuple):
    """One error or warning. Diagnostics of the same kind have the same ``cause``."""

    path: str
    line: int  # 1-based; 0 if there is none
    cause: str
    detail: str

    def __str__(self) -> str:
        location = f'{self.path}, line {self.line}' if self.line else self.path
        return ': '.join(filter(None, (location, self.cause, self.detail)))


class Diagnostics:
    """A collector that lets readers continue after an error, so that one pass reports all of them."""

    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []

    def add_error(self, path: str, line: int, cause: str, detail: str = '') -> None:
        """Record a label or an image that cannot be read."""
        self.errors.append(Diagnostic(path, int(line), cause, detail))

    def add_warning(self, path: str, line: int, cause: str, detail: str = '') -> None:
        """Record something that is skipped or assumed."""
        self.warnings.append(Diagnostic(path, int(line), cause, detail))

    def add_exception(self, error: InputError | OSError) -> None:
        """Record an unreadable file. The message of ``error`` contains its path."""
        self.add_error('', 0, str(error))

    def raise_errors(self) -> None:
        """Raise an ``InputError`` that lists the first errors, if there are any."""
        lines = list(map(str, self.errors[:_MAX_RAISED_ERRORS]))
        if len(self.errors) > _MAX_RAISED_ERRORS:
            lines.append(f'and {len(self.errors) - _MAX_RAISED_ERRORS} more, which `aerial check-data` lists')
        if lines:
            raise InputError('\n'.join(lines))

    def summarize_warnings(self) -> list[str]:
        """Return the first warning of each cause, with the number of similar warnings."""
        by_cause = group_items(self.warnings, lambda warning: warning.cause)
        return [f'{first} (and {len(rest)} similar)' if rest else str(first) for first, *rest in by_cause.values()]
