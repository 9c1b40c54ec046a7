# The runs behind findings.md and dense.md. Variants that share a trained model stand side by side.
seeds: [0, 1, 2]
groups:
  - study: msrvtt-5k
    variants: [s2vt, s2vt-c20-l0.3, s2vt-control]
    seeds: &five [0, 1, 2, 3, 4]
  - study: msrvtt-5k
    variants: [advinf, attention-k1-all]
    also: [greedy, random, longest]
    seeds: *five
  - study: msrvtt-5k
    variants: [transformer]
    also: [consensus]
    seeds: *five
    captions: [0]  # the seeds whose test captions are kept
  - study: msrvtt-5k
    variants: [transformer-self-critical]
    captions: [0]
  - study: msrvtt-5k
    variants: [transformer-copy]
    also: [greedy]
    seeds: *five
  - study: msrvtt-5k
    variants: [transformer-ngrams]
  - study: msrvtt-5k
    variants: [attention-k1]
    also: [greedy]
  - study: msrvtt-5k
    variants: [attention-k1-consensus, transformer-phrases, transformer-phrases-one, transformer-phrases-truth-one,
               s2vt-long, s2vt-long-c20-l0.3, s2vt-long-control]
  - study: youcook2-600
    variants: [advinf, attention-speech]
    also: [greedy]
  - study: youcook2-600
    variants: [copy-speech, copy-both]
  - study: youcook2-speech
    variants: [best]
    also: [greedy]
    seeds: [0]
    captions: [0]
  - study: youcook2-speech
    variants: [copy]
    seeds: [0]
  - study: msrvtt-5k
    variants: [attention-k1-consensus-all, attention-k1-random-all, attention-k1-conceptual, s2vt-shuffled, s2vt-soft,
               transformer-phrases-truth, transformer-cluster, transformer-captions]
  - study: msrvtt-1k
    variants: [vlm, vlm-retrieved]
    seeds: [0]  # nothing in them is random
  - study: activitynet-classes
    variants: [attention-k1]
    also: [greedy, random, longest]
  - study: activitynet-classes
    variants: [attention-k1-interaction, attention-k1-interaction-sim]
  - study: charades-1k
    variants: [dense, dense-commonest, dense-equal, dense-changes, dense-counted, dense-annotated]
  - study: msrvtt-5k
    variants: [best]
    also: [greedy]
    captions: [0]
  - study: msrvtt-5k
    variants: [best-copy]
  - study: msrvtt-5k
    variants: [retrieval]
    seeds: [0]  # nothing in it is random
  - study: msrvtt-5k
    variants: [faulkner-transformer, faulkner-lstm, faulkner-lstm-ve]
    beside: best
    seeds: [0]

# Trials on validation. Whatever is tuned gets three values, and takes the one with the highest mean CIDEr-D.
tuning:
  - study: msrvtt-5k
    variant: advinf
    trials:
      - selector=greedy generator.epochs=10 generator.patience=null generator.min_gain=0 generator.batch_size=32 generator.learning_rate=0.008 generator.decay=0.7
      - selector=greedy generator.epochs=10 generator.patience=null generator.min_gain=0 generator.batch_size=16 generator.learning_rate=0.004 generator.decay=0.8
      - selector=greedy generator.epochs=10 generator.patience=null generator.min_gain=0 generator.batch_size=32 generator.learning_rate=0.016 generator.decay=0.8
  - study: msrvtt-5k
    variant: s2vt
    trials:
      - s2vt.epochs=10 s2vt.patience=null s2vt.min_gain=0 s2vt.batch_size=32 s2vt.learning_rate=0.008 s2vt.decay=0.7
      - s2vt.epochs=10 s2vt.patience=null s2vt.min_gain=0 s2vt.batch_size=16 s2vt.learning_rate=0.004 s2vt.decay=0.8
      - s2vt.epochs=10 s2vt.patience=null s2vt.min_gain=0 s2vt.batch_size=32 s2vt.learning_rate=0.016 s2vt.decay=0.8
  - study: msrvtt-5k
    variant: transformer
    trials:
      - transformer.epochs=10 transformer.patience=null transformer.min_gain=0 transformer.batch_size=16 transformer.learning_rate=0.004 transformer.decay=0.8
  - study: msrvtt-5k
    variant: advinf
    trials: &hybrid
      - selectors.hybrid.temperature=0.2
      - selectors.hybrid.temperature=0.5
      - selectors.hybrid.temperature=0.8
  - study: msrvtt-5k
    variant: attention-k1-all
    trials: *hybrid
  - study: msrvtt-5k
    variant: transformer
    trials:
      - selector=consensus selectors.consensus.temperature=0.2
      - selector=consensus selectors.consensus.temperature=0.5
      - selector=consensus selectors.consensus.temperature=0.8
  - study: msrvtt-5k
    variant: s2vt-soft
    trials: [loss.lam=0.3, loss.lam=1.0, loss.lam=3.0]
