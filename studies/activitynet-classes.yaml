description: >-
  All of ActivityNet Captions' text. An event's input is its video's activity and its place in the video,
  and the bank is the training events.
notice: Sees no pixels, only each video's activity class
sources:
  activitynet: ActivityNet Captions, the ae splits and a classifier's scores, which `vcap fetch` downloads
run: [attention-k1, advinf]
defaults: published
protocol: paragraph
metrics: [SBERT]

data:
  train: {files: [activitynet/train.json]}
  val: {files: [activitynet/val_1.json, activitynet/val_2.json], ids: activitynet/ae_val_ids.txt, take: [0, 800]}
  test: {files: [activitynet/val_1.json, activitynet/val_2.json], ids: activitynet/ae_test_ids.txt}
  labels: activitynet/class_scores.json
streams:
  activity: {from_label: true}
banks:
  - training_events: true
retrieval: {break_ties: true}

text: {min_count: 10}
transformer: {max_words: 30}
generator:
  {max_words: 30, width: 128, dropout: 0.1, batch_size: 32, learning_rate: 0.005, decay: 0.6, decay_every: 1,
   context_from: 1, choose_by: cross-entropy, epochs: 30, patience: 2, min_gain: 0.02}
s2vt: {max_words: 28, width: 256, dropout: 0.2, epochs: 5, batch_size: 32, learning_rate: 0.003, decay: 0.7,
       decay_every: 1}
discriminators: {width: 64, dropout: 0.2, epochs: 3, rounds: 1, batch_size: 32, learning_rate: 0.004, decay_every: 1}

variants:
  attention-k1-interaction-sim: {extends: attention-k1-interaction, selector: hybrid-sim}
  best:
    generator: {epochs: 4, context_from: 4, patience: null, min_gain: 0}
    decoding: {samples: 64}
    selectors:
      best: {weights: {agreement: 1.0, consensus: 0.1, repeat: 0.3}, temperature: 0.6}
  best-with-repeats:
    extends: best
    selectors:
      best: {weights: {repeat: 0}}
