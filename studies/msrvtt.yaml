description: The paper's experiment on all of MSR-VTT, with ResNet-152. It needs the videos, or features, and a GPU.
sources:
  msrvtt: MSR-VTT (Xu et al., 2016), which `vcap fetch` downloads
run: [s2vt-c20-l0.3, s2vt, s2vt-control, s2vt-c10-l1.0, s2vt-c20-l1.0, s2vt-c100-l1.0, s2vt-c10-l0.7, s2vt-c20-l0.7,
      s2vt-c100-l0.7, s2vt-c10-l0.3, s2vt-c100-l0.3]
defaults: published
protocol: sentence
metrics: [SBERT]

data:
  train: {files: [msrvtt/train_val_videodatainfo.json], subset: train}
  val: {files: [msrvtt/train_val_videodatainfo.json], subset: validate}
  test: {files: [msrvtt/test_videodatainfo.json]}
  videos: msrvtt/videos
streams:
  appearance: {backbone: timm/resnet152.tv_in1k, frames: 40, file: msrvtt/resnet152.h5}
# The defaults of `s2vt` are the paper's. An epoch is 13 batches, so validating after each would double the time.
transformer: {max_words: 30}
generator: {max_words: 30}
s2vt: {max_words: 28, validate_every: 10}

published_note: >-
  Published rows are single runs on the 2,990 official test clips, from Table II of Gkountakos et al.;
  they compare only with a run on the same clips
published:
  s2vt: {BLEU-1: 69.89, BLEU-2: 49.97, BLEU-3: 34.84, BLEU-4: 23.57, METEOR: 23.28, ROUGE-L: 50.95, CIDEr-D: 28.50}
  s2vt-c10-l1.0: {BLEU-1: 70.19, BLEU-2: 51.50, BLEU-3: 36.74, BLEU-4: 25.42, METEOR: 23.91, ROUGE-L: 51.79, CIDEr-D: 30.46}
  s2vt-c20-l1.0: {BLEU-1: 69.80, BLEU-2: 50.71, BLEU-3: 35.83, BLEU-4: 24.65, METEOR: 23.87, ROUGE-L: 51.46, CIDEr-D: 29.01}
  s2vt-c100-l1.0: {BLEU-1: 69.71, BLEU-2: 50.41, BLEU-3: 35.35, BLEU-4: 23.98, METEOR: 23.61, ROUGE-L: 51.48, CIDEr-D: 28.84}
  s2vt-c10-l0.7: {BLEU-1: 69.60, BLEU-2: 50.87, BLEU-3: 35.77, BLEU-4: 24.23, METEOR: 23.81, ROUGE-L: 51.88, CIDEr-D: 30.24}
  s2vt-c20-l0.7: {BLEU-1: 70.08, BLEU-2: 50.91, BLEU-3: 35.89, BLEU-4: 24.64, METEOR: 23.83, ROUGE-L: 51.72, CIDEr-D: 29.80}
  s2vt-c100-l0.7: {BLEU-1: 70.33, BLEU-2: 51.45, BLEU-3: 36.38, BLEU-4: 24.97, METEOR: 24.11, ROUGE-L: 52.11, CIDEr-D: 30.25}
  s2vt-c10-l0.3: {BLEU-1: 75.01, BLEU-2: 57.81, BLEU-3: 43.00, BLEU-4: 31.09, METEOR: 25.15, ROUGE-L: 55.50, CIDEr-D: 36.10}
  s2vt-c20-l0.3: {BLEU-1: 75.91, BLEU-2: 59.11, BLEU-3: 44.42, BLEU-4: 32.30, METEOR: 25.88, ROUGE-L: 56.10, CIDEr-D: 37.05}
  s2vt-c100-l0.3: {BLEU-1: 71.22, BLEU-2: 52.48, BLEU-3: 37.30, BLEU-4: 25.73, METEOR: 24.13, ROUGE-L: 52.49, CIDEr-D: 30.95}
