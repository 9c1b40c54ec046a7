"""Pages that work from disk: every video with its captions and scores, and a blind comparison for raters."""
