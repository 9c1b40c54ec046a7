description: Shapes that slide, fall, grow and meet, captioned by the methods of the thesis and the paper.
notice: Generated data
run: [attention-k1, attention-k1-consensus, advinf, s2vt-c20-l0.3, s2vt, s2vt-control, s2vt-self-critical, dense]
always_run: [attention-k1, advinf]
defaults: published
protocol: paragraph

data:
  demo: {videos: 240, stills: 300}
  train: {files: [train.json]}
  val: {files: [val.json, val_2.json]}
  test: {files: [test.json, test_2.json]}
  videos: videos
  labels: labels.json
streams:
  appearance: {backbone: timm/resnet18.a1_in1k, size: 96, fps: 2}
banks:
  - {captions: stills.txt, images: stills}

generator:
  {width: 96, dropout: 0.1, epochs: 14, learning_rate: 0.004, decay_every: 5, context_from: 0, validate_every: 2,
   choose_by: cross-entropy}
s2vt: {width: 96, dropout: 0.1, epochs: 24, batch_size: 16, learning_rate: 0.004, decay_every: 6, validate_every: 2}
transformer: {width: 64, dropout: 0.1, epochs: 20, learning_rate: 0.004, decay_every: 5, validate_every: 2,
              choose_by: cross-entropy}
discriminators: {width: 48, dropout: 0.1, epochs: 12, rounds: 4, learning_rate: 0.005, decay_every: 4, validate_every: 2}
also: [greedy, likeliest, visual, language, pairwise]
variants:
  advinf: {also: [greedy]}
  attention-k1-consensus: {also: [greedy]}
  s2vt-self-critical: {s2vt: {batch_size: 8}}
  dense:
    description: The baseline's LSTM, decoded greedily, on the events that a small network finds.
    extends: advinf
    proposer: learnt
    proposers:
      learnt: {dropout: 0.2, epochs: 8, batch_size: 8, learning_rate: 0.01}
      changes: {shortest: 1, whole_up_to: 0, penalty: 0.25}
    protocol: dense
    selector: greedy
    baseline: dense-equal
  dense-equal: {extends: dense, proposer: equal, description: "dense, on three equal parts."}
