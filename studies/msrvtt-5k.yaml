description: >-
  4,827 MSR-VTT clips in the official split, about half of each part, on SigLIP features of two to four stills a clip.
  The systems are a public repository's logged runs.
notice: A subset of MSR-VTT; its scores match no published table
sources:
  msrvtt-5k/published: outputs from HaydenFaulkner/Attributes_SVO_Video_Captioning, which `vcap fetch msrvtt-5k` downloads
  msrvtt-5k: a subset of MSR-VTT in its official split, which `vcap fetch msrvtt-5k` puts together
  msrvtt-text: the captions of MSR-VTT's official training clips, which `vcap fetch msrvtt-text` downloads
  conceptual-captions: the validation captions of Conceptual Captions, which `vcap fetch conceptual-captions` downloads
  flickr-2k: 2,000 images of Flickr8k with their captions, which `vcap fetch flickr-2k` downloads
  coco-370: 370 images of COCO with their captions, which `vcap fetch coco-370` downloads
run: [transformer, advinf]
simple_baselines: [constant]  # `retrieval` would first embed the captions of msrvtt-text
defaults: published
protocol: sentence
metrics: [SBERT]
systems:
  faulkner-lstm: msrvtt-5k/published/lstm_1.json
  faulkner-lstm-ve: msrvtt-5k/published/lstm_1_ve.json
  faulkner-transformer: msrvtt-5k/published/transformer_1.json

data:
  annotations: msrvtt-5k/videodatainfo.json
  videos: msrvtt-5k/frames
streams:
  appearance: {backbone: google/siglip-base-patch16-224, frames: 4, file: msrvtt-5k/features/siglip.h5}
banks:
  - captions: flickr-2k/Flickr8k.token.txt
    images: flickr-2k/images
    vectors: flickr-2k/siglip.npz
    backbone: google/siglip-base-patch16-224
  - captions: coco-370/captions.json
    images: coco-370/images
    vectors: coco-370/siglip.npz
    backbone: google/siglip-base-patch16-224

# The three networks train alike, so that the findings compare ideas and not their tuning.
text: {min_count: 10}
generator: &training
  {width: 128, dropout: 0.1, steps: 4, max_words: 20, captions_per_event: 5, batch_size: 16, learning_rate: 0.004,
   decay: 0.8, decay_every: 1, choose_by: cross-entropy, epochs: 30, patience: 2, min_gain: 0.02}
s2vt: *training
transformer: *training
discriminators: {width: 64, dropout: 0.3, epochs: 6, rounds: 2, learning_rate: 0.003, validate_every: 2}

variants:
  attention-k1-conceptual:
    extends: attention-k1
    banks:
      - captions: conceptual-captions/Validation_GCC-1.1.0-Validation.tsv
    retrieval: {centre: true}
  attention-k1-all: {extends: attention-k1, retrieval: {captions: all}}
  attention-k1-consensus-all: {extends: attention-k1-consensus, retrieval: {captions: all}}
  attention-k1-random-all: {extends: attention-k1-random, retrieval: {captions: all}}
  transformer-phrases-one: {extends: transformer-phrases, retrieval: {captions: one}}
  transformer-phrases-truth: {extends: transformer-phrases, retrieval: {order: truth}}
  transformer-phrases-truth-one: {extends: transformer-phrases, retrieval: {order: truth, captions: one}}
  transformer-copy: {selector: interpolated}
  s2vt-soft: {loss: {lam: 1.0}}
  s2vt-long:
    extends: s2vt
    description: The same S2VT, with a slower decay, until five epochs together gain less than 0.002 on validation.
    s2vt: {captions_per_event: 10, batch_size: 32, learning_rate: 0.008, decay_every: 2, epochs: 100, patience: 5,
           min_gain: 0.002}
  s2vt-long-c20-l0.3: {extends: s2vt-long, baseline: s2vt-long, loss: {name: cluster}}
  s2vt-long-control: {extends: s2vt-long, baseline: s2vt-long, loss: {name: control}}
  transformer:
    selector: greedy
    selectors: {consensus: {temperature: 0.8}}
  transformer-captions:
    extends: transformer
    baseline: transformer
    supervision: {captions: msrvtt-text/train_captions.tsv}
  transformer-self-critical:
    transformer: {patience: null}
  best:
    supervision: {captions: msrvtt-text/train_captions.tsv}
    text: {min_count: 12}
    generator: {width: 192, steps: 10, epochs: 6, batch_size: 32, decay: 0.7, validate_every: 6, patience: null,
                min_gain: 0}
    banks:
      - training_events: videos
      - captions: msrvtt-text/train_captions.tsv
    retrieval: {pool: 20}
    selector: expected
    decoding: {samples: 400}
  best-copy:
    extends: transformer-copy
    description: transformer-copy with best's banks and selector. It gets one more epoch, on the words of those banks.
    baseline: best
    init_from: transformer-copy
    transformer: {epochs: 1, learning_rate: 0.0003, warmup: 0.2}
    banks:
      - training_events: true
      - captions: msrvtt-text/train_captions.tsv
    selector: expected
    decoding: {samples: 400}
  best-clips:
    extends: advinf
    description: best without the captions of other clips. It learns from the training clips alone.
    text: {min_count: 3}
    generator: {width: 256, dropout: 0.3, steps: 10, epochs: 8, learning_rate: 0.003, decay: 0.7, decay_every: 2,
                choose_by: CIDEr-D, patience: null, min_gain: 0}
    banks:
      - training_events: true
    retrieval: {query: mean, pool: 20, centre: true}
    selector: expected
    decoding: {samples: 400}
  # The model that ships in the package. It has no bank, as a bank is other people's captions.
  packaged:
    extends: best
    description: Trained on MSR-VTT's training captions and 3,151 of its training clips; see the model card.
    init_from: best
    generator: {epochs: 10, learning_rate: 0.002, decay: 0.8, validate_every: 2}
    decoding: {samples: 100}
    selector: packaged
    selectors:
      packaged: {weights: {consensus: 1.0, repeat: 0.3}, temperature: 0.7}
