# The model, the frames and the variant `best` are those that msrvtt-5k chose on its validation clips.
extends: msrvtt-5k
description: All of MSR-VTT in its official split, on four frames a clip. It needs no GPU.
notice: ""
sources:
  msrvtt/: MSR-VTT (Xu et al., 2016), which `vcap fetch` downloads
run: [best]
baseline: best
simple_baselines: [constant, retrieval]
systems: null

data:
  annotations: null
  train: {files: [msrvtt/train_val_videodatainfo.json], subset: train}
  val: {files: [msrvtt/train_val_videodatainfo.json], subset: validate}
  test: {files: [msrvtt/test_videodatainfo.json]}
  videos: msrvtt/videos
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
  Published rows are single runs on the 2,990 official test clips, and compare only with a run on all of those.
  They are from Wang et al. (2018), Zhang et al. (2020), Lin et al. (2022) and Yang et al. (2023), with other
  backbones and more frames; Vid2Seq was pretrained on narrated videos
published:
  RecNet: {BLEU-4: 39.1, METEOR: 26.6, ROUGE-L: 59.3, CIDEr-D: 42.7}
  ORG-TRL: {BLEU-4: 43.6, METEOR: 28.8, ROUGE-L: 62.1, CIDEr-D: 50.9}
  SwinBERT: {BLEU-4: 41.9, METEOR: 29.9, ROUGE-L: 62.1, CIDEr-D: 53.8}
  Vid2Seq: {METEOR: 30.8, CIDEr-D: 64.6}
