"""Frames, pretrained backbones, and features on disk."""

from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.imported import import_features

__all__ = ["import_features", "load_backbone"]
