"""Whether the arrays of a stream fit each other, and the way that its settings read them."""

from collections.abc import Sequence

import numpy as np

from vcap_lib.base.errors import InputError
from vcap_lib.data.model import Video
from vcap_lib.features.streams import StreamSettings

type Shapes = Sequence[tuple[Video, int, int]]  # each video with its rows and their width


def check_widths(shapes: Shapes) -> None:
    widths = {width: video.id for video, _, width in reversed(shapes)}
    if len(widths) > 1:
        listed = " and ".join(f"{width} for '{name}'" for width, name in sorted(widths.items())[:2])
        counts = {rows for _, rows, _ in shapes}
        hint = f". Every array has {min(counts)} rows, so they may be transposed: store them as (rows, width)"
        raise InputError(f"the features differ in width: {listed}{hint if len(counts) == 1 < min(counts) else ''}")


def check_rows(shapes: Shapes, settings: StreamSettings) -> None:
    """Of imported features, whose rows have no times of their own."""
    each = {rows / len(video.events): (video, rows) for video, rows, _ in shapes}
    fixed = len(each) == 1 and min(each).is_integer()
    if settings.rows == "events" and each and not fixed:
        found = " and ".join(f"'{v.id}' has {len(v.events)} events and {rows} rows" for v, rows in [*each.values()][:2])
        raise InputError(f"`rows: events` needs the same number of rows for every event, but {found}")
    if fixed and "rows" not in settings.model_fields_set and not settings.seconds_per_row:
        count, videos = int(min(each)), [video for video, _, _ in shapes]
        # Where all videos have as many events, this may as well be a fixed number of frames a video.
        telling = len({len(video.events) for video in videos}) > 1 or (count == 3 and settings.pooling != "spans")
        if telling and not all(_reads_alike(video, count) for video in videos):
            raise InputError(
                f"every video has {count} row{'s' * (count > 1)} of features for each of its events. Set the stream's "
                "`rows` to `events` if each event has its own, or to `time` if they are spread over the video"
            )


def _reads_alike(video: Video, count: int) -> bool:
    """Whether rows that are spread over the video fall into their own events anyway."""
    spans = np.repeat([event.span(video.duration) for event in video.events], count, 0)
    times = (np.arange(len(spans)) + 0.5) / len(spans) * (video.duration or 1.0)
    return bool(((spans[:, 0] <= times) & (times < spans[:, 1])).all())
