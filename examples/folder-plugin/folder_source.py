"""An example plugin: each subfolder is an entity, and each file in it is a row."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from loader import Artifact, ArtifactType, Parameter, SourcePlugin

TYPES = {".txt": ArtifactType.TEXT, ".png": ArtifactType.IMAGE, ".pdf": ArtifactType.PDF, ".mp4": ArtifactType.VIDEO}


class Folder(SourcePlugin):
    """The files in each subfolder of a folder."""

    identity = "folder"
    version = "1.0.0"
    parameters = (
        Parameter("path", "The folder", required=True, is_path=True),
        Parameter("pattern", "Which files to offer", default="*"),
    )

    def entities(self) -> list[str]:
        return sorted(child.name for child in self.values["path"].iterdir() if child.is_dir())

    def _files(self, entity: str) -> list[Path]:
        return sorted(file for file in (self.values["path"] / entity).glob(self.values["pattern"]) if file.is_file())

    def load(self, entity: str) -> Iterator[dict[str, Any]]:
        self.log.info("Reading the folder %s", entity)
        for file in self._files(entity):
            status = file.stat()
            yield {"Name": file.name, "Size": status.st_size, "Changed": datetime.fromtimestamp(status.st_mtime, UTC)}

    def artifacts(self, entity: str) -> Iterator[Artifact]:
        for file in self._files(entity):
            kind = TYPES.get(file.suffix.lower(), ArtifactType.UNKNOWN)
            yield Artifact(entity, row=file.name, title=file.stem, value=file.absolute().as_uri(), type=kind)

    def fingerprint(self, entity: str) -> str:
        return repr([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in self._files(entity)])
