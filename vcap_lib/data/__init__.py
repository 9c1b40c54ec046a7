"""Videos, events and captioned images, and a reader for each published layout."""

from vcap_lib.data.annotations import read_videos
from vcap_lib.data.banks import read_captioned_images
from vcap_lib.data.columns import Columns
from vcap_lib.data.model import CaptionedImage, Event, Video
from vcap_lib.data.predictions import read_predictions

__all__ = ["CaptionedImage", "Columns", "Event", "Video", "read_captioned_images", "read_predictions", "read_videos"]
