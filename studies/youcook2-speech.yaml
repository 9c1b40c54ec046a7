description: >-
  All of YouCook2, from recognised speech alone. It trains on 1,200 of the training videos, chooses on the other 133,
  and scores all 3,492 steps of the validation videos.
sources:
  youcook2-speech: YouCook2's annotations and speech, which `vcap fetch youcook2-speech` downloads
run: [best]
baseline: constant
simple_baselines: [constant]
defaults: published
protocol: sentence
metrics: [SBERT]

data:
  annotations: youcook2-speech/youcookii_annotations_trainval.json
  speech: youcook2-speech/videoid_2_subtitle_yc2c.json
  train: {subset: training, take: [null, -133]}
  val: {subset: training, take: [-133, null]}
  test: {subset: validation}

text: {min_count: 3}
generator:
  {width: 128, dropout: 0.3, max_words: 30, batch_size: 8, learning_rate: 0.003, decay: 0.88, decay_every: 1, epochs: 20,
   context_from: 20, choose_by: cross-entropy, validate_every: 2}

variants:
  copy:
    description: The LSTM reads and may copy the speech.
    generator: {copy_words: 120, pretrained_embedding: true}
    selector: greedy
  best:
    extends: copy
    description: copy, trained further on the CIDEr-D of its own samples.
    init_from: copy
    objective: {name: self-critical}
    generator: {dropout: 0.0, learning_rate: 0.0004, warmup: 0.2, decay: 0.85, epochs: 8, validate_every: 1,
                choose_by: CIDEr-D}
    selector: consensus
    selectors: {consensus: {temperature: 1.1}}
