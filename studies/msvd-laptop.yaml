# The model, the frames and the variant `best` are those that msrvtt-5k chose. Nothing was tuned on MSVD.
extends: msrvtt-5k
description: All of MSVD in its standard split, on four frames a clip. It needs no GPU.
notice: ""
sources:
  msvd/: MSVD (Chen and Dolan, 2011), which `vcap fetch` downloads
run: [best]
baseline: best
simple_baselines: [constant, retrieval]
systems: null

data:
  annotations: null
  train: {files: [msvd/sents_train_lc_nopunc.txt]}
  val: {files: [msvd/sents_val_lc_nopunc.txt]}
  test: {files: [msvd/sents_test_lc_nopunc.txt]}
  videos: msvd/videos
  file_names: msvd/youtube_mapping.txt
streams:
  appearance: {file: null}
banks:
  - training_events: true

text: {min_count: 3}
generator:
  {width: 256, dropout: 0.3, steps: 10, epochs: 8, learning_rate: 0.003, decay: 0.7, decay_every: 2,
   choose_by: CIDEr-D, patience: null, min_gain: 0}

variants:
  # Every training clip has its video here, so there are no captions to add. This is msrvtt-5k's `best-clips`.
  best: {supervision: null, text: null, generator: null, banks: [{training_events: true}]}
  best-copy: null
  packaged: null
  attention-k1-conceptual: null
  transformer-captions: null

published_note: >-
  Published rows are single runs on the 670 standard test clips, and compare only with a run on all of those.
  They are from Wang et al. (2018), Zhang et al. (2020), Lin et al. (2022) and Yang et al. (2023), with other
  backbones and more frames; Vid2Seq was pretrained on narrated videos
published:
  RecNet: {BLEU-4: 52.3, METEOR: 34.1, ROUGE-L: 69.8, CIDEr-D: 80.3}
  ORG-TRL: {BLEU-4: 54.3, METEOR: 36.4, ROUGE-L: 73.9, CIDEr-D: 95.2}
  SwinBERT: {BLEU-4: 58.2, METEOR: 41.3, ROUGE-L: 77.5, CIDEr-D: 120.6}
  Vid2Seq: {METEOR: 45.3, CIDEr-D: 146.2}
