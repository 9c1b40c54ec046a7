extends: activitynet
description: >-
  The thesis's experiment under its own protocol: chosen on val_2 and reported on val_1, with one reference.
notice: Chosen and reported on the same videos, as in Boran (2020)
data:
  val: {files: [activitynet/val_2.json], ids: null}
  test: {files: [activitynet/val_1.json], ids: null}
  same_videos_in_val_and_test: true
published_note: >-
  Published rows are single runs from Tables 5.1 and 5.2 of Boran (2020), on 91% of val_1 with one reference;
  they compare only with a run on about the same videos
