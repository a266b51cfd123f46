"""The base class of the result writers, and their text files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from ...structures.detections import Detections
from ...utils.paths import write_atomically
from ..frames import VideoFrame
from ..sources import InputSource


class ResultWriter(ABC):
    """Receives the detections of each image and frame in order, and writes its files atomically.

    Attributes:
        FILE_NAMES: The files in ``output_directory`` that span all sources.
        is_live: Whether files are written directly and flushed after each line instead, as for a stream.
        run_files: The files that are open for the entire run.
        source_files: The files that are open for the current source.
    """

    FILE_NAMES: Sequence[str] = ()

    def __init__(self, output_directory: Path, classes: Sequence[str], is_live: bool = False) -> None:
        self.output_directory, self.classes, self.is_live = output_directory, classes, is_live
        self.run_files, self.source_files = ExitStack(), ExitStack()

    def list_output_paths(self, sources: Sequence[InputSource]) -> Iterable[Path]:
        """Return the files that it may write, or raise ``InputError`` if it does not support ``sources``."""
        return [self.output_directory / name for name in self.FILE_NAMES]

    def start_run(self) -> None:  # noqa: B027
        """Open the files that span all sources. It is called at the first result, if there is one."""

    @abstractmethod
    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        """Write the result for one image or frame."""

    def finish_source(self) -> None:
        """Close the current source's files, even if it was truncated."""
        self.source_files.close()


def open_text_file(path: Path, files: ExitStack, is_live: bool = False, encoding: str = 'utf-8') -> IO[str]:
    """Open a temporary file that replaces ``path`` if ``files`` closes normally; if ``is_live``, ``path`` itself."""
    path = path if is_live else files.enter_context(write_atomically(path))
    buffering = 1 if is_live else -1  # by line, or the default
    return files.enter_context(path.open('w', buffering, encoding, errors='backslashreplace', newline=''))
