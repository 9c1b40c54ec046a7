description: 600 YouCook2 videos, three steps each and one still a step. The bank is the training steps.
notice: A subset of YouCook2; its scores match no published table
sources:
  youcook2-600: a subset of YouCook2 with stills, which `vcap fetch` cannot get; docs/data.md gives its layout
  youcook2-speech: YouCook2's recognised speech, which `vcap fetch youcook2-speech` downloads
run: [attention-k1, advinf]
defaults: published
protocol: sentence
metrics: [SBERT]

data:
  annotations: youcook2-600/annotations.json
  train: {subset: training, take: [null, -60]}
  val: {subset: training, take: [-60, null]}
  test: {subset: validation}
  videos: youcook2-600/frames
streams:
  appearance: {backbone: google/siglip-base-patch16-224, file: youcook2-600/features/siglip.h5, rows: events}
banks:
  - training_events: true

text: {min_count: 2}
transformer: {max_words: 30}
generator:
  {max_words: 30, width: 256, dropout: 0.3, epochs: 16, learning_rate: 0.003, context_from: 3, validate_every: 2,
   choose_by: cross-entropy}
s2vt: {max_words: 28, width: 256, epochs: 20, batch_size: 16, learning_rate: 0.002, decay_every: 4}
discriminators: {width: 64, dropout: 0.3, epochs: 6, rounds: 2, learning_rate: 0.003, validate_every: 2}

variants:
  best:
    retrieval: {pool: 30}
    selectors:
      best: {weights: {consensus: 0.1}}
  attention-speech:
    extends: attention-k1
    description: The thesis's attention, over the phrases of the step's speech.
    data: &speech {speech: youcook2-speech/videoid_2_subtitle_yc2c.json}
  copy-both:
    extends: advinf
    description: The LSTM sees the still, and reads and may copy the speech.
    data: *speech
    generator: {copy_words: 120}
    selector: greedy
  copy-speech:
    extends: copy-both
    description: The LSTM reads and may copy the speech, and sees no picture.
    streams: {appearance: null}
