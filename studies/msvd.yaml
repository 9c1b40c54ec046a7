description: The paper's experiment on MSVD's standard split, with Inception-v4. It needs the videos, or features.
sources:
  msvd: MSVD (Chen and Dolan, 2011), which `vcap fetch` downloads
run: [s2vt-c20-l0.3, s2vt, s2vt-control, s2vt-c10-l0.3, s2vt-c100-l0.3]
defaults: published
protocol: sentence
metrics: [SBERT]

data:
  train: {files: [msvd/sents_train_lc_nopunc.txt]}
  val: {files: [msvd/sents_val_lc_nopunc.txt]}
  test: {files: [msvd/sents_test_lc_nopunc.txt]}
  videos: msvd/videos
  file_names: msvd/youtube_mapping.txt
streams:
  appearance: {backbone: timm/inception_v4.tf_in1k, frames: 40, file: msvd/inception_v4.h5}
transformer: {max_words: 30}
generator: {max_words: 30}
s2vt: {max_words: 28, validate_every: 10}

published_note: >-
  Published rows are single runs from Table III of Gkountakos et al., on 931 clips split 60/5/35.
  That is no standard split, so compare the gains and not the scores
published:
  s2vt: {BLEU-1: 62.73, BLEU-2: 47.55, BLEU-3: 37.87, BLEU-4: 29.13, METEOR: 24.00, ROUGE-L: 57.14, CIDEr-D: 57.54}
  s2vt-c10-l0.3: {BLEU-1: 65.47, BLEU-2: 51.06, BLEU-3: 42.23, BLEU-4: 33.66, METEOR: 24.17, ROUGE-L: 59.70, CIDEr-D: 61.81}
  s2vt-c20-l0.3: {BLEU-1: 66.23, BLEU-2: 51.89, BLEU-3: 42.70, BLEU-4: 34.10, METEOR: 24.91, ROUGE-L: 59.81, CIDEr-D: 65.39}
  s2vt-c100-l0.3: {BLEU-1: 64.23, BLEU-2: 48.62, BLEU-3: 39.17, BLEU-4: 30.29, METEOR: 24.72, ROUGE-L: 57.89, CIDEr-D: 59.12}
