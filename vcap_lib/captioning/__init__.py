"""Captioning your own video, with the packaged model or one that a study trained."""

from vcap_lib.captioning.formats import render
from vcap_lib.captioning.model import Model

__all__ = ["Model", "render"]
