"""Studies: their settings, stages, units and runs."""

from vcap_lib.study.caption_bank import CaptionBank, Retrieved
from vcap_lib.study.chapter import Chapter
from vcap_lib.study.study import Study
from vcap_lib.study.unit import Unit

__all__ = ["CaptionBank", "Chapter", "Retrieved", "Study", "Unit"]
