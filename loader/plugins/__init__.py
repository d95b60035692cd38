"""Source plugins. See docs/plugins.md."""

from loader.plugins.base import Artifact, ArtifactType, Parameter, SourcePlugin
from loader.plugins.configured import names_its_input, source_from

__all__ = ["Artifact", "ArtifactType", "Parameter", "SourcePlugin", "names_its_input", "source_from"]
