description: 1,334 Charades videos with timed sentences, on stored CLIP features. The bank is the training events.
notice: A subset of Charades-STA; its scores match no published table
sources:
  charades-1k: a subset of Charades-STA with CLIP features, which `vcap fetch charades-1k` puts together
run: [attention-k1, advinf]
defaults: published
protocol: sentence
metrics: [SBERT]

data:
  train: {files: [charades-1k/train.json]}
  val: {files: [charades-1k/val.json]}
  test: {files: [charades-1k/test.json]}
  merge_spans: true
streams:
  appearance: {file: charades-1k/clip_b32, seconds_per_row: 2}
banks:
  - training_events: true

text: {min_count: 2}
transformer: {max_words: 30}
generator:
  {max_words: 30, width: 256, epochs: 10, captions_per_event: 2, learning_rate: 0.002, context_from: 3,
   validate_every: 2, choose_by: CIDEr-D}
s2vt: {max_words: 28, width: 256, epochs: 12, captions_per_event: 2, batch_size: 16, learning_rate: 0.002,
       decay_every: 3}
discriminators: {width: 64, dropout: 0.3, epochs: 6, rounds: 2, learning_rate: 0.003, validate_every: 2}

variants:
  best:
    retrieval: {pool: 100}
    selectors:
      best: {weights: {consensus: 0.1}}
  # The events are found too. All of these share one captioner, and differ only in the spans that it describes.
  dense:
    description: The baseline's LSTM, decoded greedily, on the events that a small network finds.
    extends: advinf
    proposer: learnt
    proposers: {learnt: {surplus: 1.5}, commonest: {surplus: 1.5}}  # about three events a video, as `equal` has
    protocol: dense
    metrics: []
    generator: {choose_by: cross-entropy}
    selector: greedy
    baseline: dense-commonest
  dense-commonest:
    {extends: dense, proposer: commonest, description: "dense, on the commonest spans for a video's length."}
  dense-equal: {extends: dense, proposer: equal, description: "dense, on three equal parts."}
  dense-changes: {extends: dense, proposer: changes, description: "dense, between change points."}
  dense-annotated: {extends: dense, proposer: annotated, description: "dense, on the true events."}
  dense-counted:
    description: dense, with only as many events as the network expects.
    extends: dense
    proposers: {learnt: {surplus: 1}}
