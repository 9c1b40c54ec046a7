"""The path from a video to its sentences, functions as captioners, and saved models."""

from vcap_lib.captioners.function import EventView, in_batches
from vcap_lib.captioning.formats import render
from vcap_lib.captioning.model import Model
from vcap_lib.features.events import Timeline

__all__ = ["EventView", "Model", "Timeline", "in_batches", "render"]
