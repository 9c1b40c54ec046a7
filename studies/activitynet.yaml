description: >-
  The thesis's experiment on ActivityNet Captions, with Conceptual Captions as the bank, chosen on ae-val and
  reported on ae-test. It needs the videos, or features, and a GPU.
sources:
  activitynet/videos: ActivityNet's videos, given out through a form; `vcap fetch` says what to get
  activitynet/ae_: the ae-val and ae-test ids of Zhou et al. (2019), which `vcap fetch` downloads
  activitynet/class_scores: each video's activity, which `vcap fetch` puts together
  activitynet: ActivityNet Captions (https://cs.stanford.edu/people/ranjaykrishna/densevid/), which `vcap fetch` downloads
  conceptual-captions: Conceptual Captions, downloaded with img2dataset; `vcap fetch` gives the command
run: [attention-k1, advinf, attention-k10, concat, avgpool, avgpool-concat, avgpool-linear-concat, attention-k1-sim]
defaults: published
protocol: paragraph
metrics: [SBERT]

data:
  train: {files: [activitynet/train.json]}
  val: {files: [activitynet/val_1.json, activitynet/val_2.json], ids: activitynet/ae_val_ids.txt}
  test: {files: [activitynet/val_1.json, activitynet/val_2.json], ids: activitynet/ae_test_ids.txt}
  labels: activitynet/class_scores.json
  videos: activitynet/videos
# A stream reads its file where that exists, and else extracts from the videos. The thesis's 3D ResNeXt-101 and
# Faster R-CNN are in neither timm nor transformers, so X-CLIP and DETR stand in unless their features are given.
streams:
  appearance: {backbone: timm/resnet152.tv_in1k, file: activitynet/features/appearance.h5}
  motion: {backbone: microsoft/xclip-base-patch32, fps: 4, file: activitynet/features/motion.h5}
  objects: {backbone: facebook/detr-resnet-50, pooling: start-middle-end, file: activitynet/features/objects.h5}
banks:
  - shards: conceptual-captions/shards
# The defaults of `generator`, `discriminators` and `decoding` are the thesis's.

transformer: {max_words: 30}
s2vt: {max_words: 28}
generator: {max_words: 30}
published_note: >-
  Published rows are single runs from Tables 5.1 and 5.2 of Boran (2020), on 91% of val_1 with one reference.
  These scores have two references and other videos, so they are higher; the study activitynet-thesis compares
published:
  advinf:
    {METEOR: 13.94, BLEU-4: 8.88, CIDEr-D: 17.56, Vocabulary: 2340, Length: 12.35, Div-1: 0.626, Div-2: 0.780, RE-4: 0.052}
  concat:
    {METEOR: 14.39, BLEU-4: 9.50, CIDEr-D: 17.92, Vocabulary: 1909, Length: 13.14, Div-1: 0.57, Div-2: 0.75, RE-4: 0.07}
  avgpool:
    {METEOR: 14.41, BLEU-4: 9.38, CIDEr-D: 17.54, Vocabulary: 2007, Length: 12.85, Div-1: 0.62, Div-2: 0.76, RE-4: 0.06}
  avgpool-concat:
    {METEOR: 13.97, BLEU-4: 9.20, CIDEr-D: 18.51, Vocabulary: 1835, Length: 12.21, Div-1: 0.62, Div-2: 0.78, RE-4: 0.07}
  avgpool-linear-concat:
    {METEOR: 14.39, BLEU-4: 9.39, CIDEr-D: 18.41, Vocabulary: 1705, Length: 13.42, Div-1: 0.58, Div-2: 0.75, RE-4: 0.08}
  attention-k1:
    {METEOR: 14.05, BLEU-4: 9.20, CIDEr-D: 17.94, Vocabulary: 1905, Length: 12.29, Div-1: 0.619, Div-2: 0.775, RE-4: 0.055}
  attention-k10:
    {METEOR: 14.46, BLEU-4: 8.88, CIDEr-D: 15.54, Vocabulary: 1776, Length: 14.30, Div-1: 0.574, Div-2: 0.747, RE-4: 0.075}
  attention-k1-sim:
    {METEOR: 14.32, BLEU-4: 9.27, CIDEr-D: 16.69, Vocabulary: 2104, Length: 13.19, Div-1: 0.60, Div-2: 0.76, RE-4: 0.06}
