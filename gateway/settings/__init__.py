"""Settings come from a YAML file, then from variables, then from flags."""

from gateway.settings.loading import load_settings
from gateway.settings.model import Settings

__all__ = ["Settings", "load_settings"]
