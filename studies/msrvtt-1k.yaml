description: 1,000 MSR-VTT clips with 20 captions each. The bank is 2,370 Flickr8k and COCO images.
notice: A subset of MSR-VTT; its scores match no published table
sources:
  msrvtt-1k: a subset of MSR-VTT's test clips, which `vcap fetch` cannot get; docs/data.md gives its layout
  msrvtt-text: the captions of MSR-VTT's official training clips, which `vcap fetch msrvtt-text` downloads
  flickr-2k: 2,000 images of Flickr8k with their captions, which `vcap fetch flickr-2k` downloads
  coco-370: 370 images of COCO with their captions, which `vcap fetch coco-370` downloads
run: [attention-k1, advinf]
simple_baselines: [constant]  # `retrieval` would first embed the captions of msrvtt-text
defaults: published
protocol: sentence
metrics: [SBERT]

data:
  annotations: msrvtt-1k/videodatainfo.json
  videos: msrvtt-1k/videos
streams:
  appearance: {backbone: google/siglip-base-patch16-224, frames: 8, file: msrvtt-1k/features/siglip.h5}
banks:
  - captions: flickr-2k/Flickr8k.token.txt
    images: flickr-2k/images
    vectors: flickr-2k/siglip.npz
    backbone: google/siglip-base-patch16-224
  - captions: coco-370/captions.json
    images: coco-370/images
    vectors: coco-370/siglip.npz
    backbone: google/siglip-base-patch16-224

text: {min_count: 3}
generator:
  {width: 256, dropout: 0.3, max_words: 20, epochs: 12, captions_per_event: 5, learning_rate: 0.003, validate_every: 2,
   choose_by: CIDEr-D}
s2vt:
  {width: 192, dropout: 0.25, steps: 4, max_words: 20, epochs: 24, captions_per_event: 5, batch_size: 16,
   learning_rate: 0.004, decay_every: 4, validate_every: 2, choose_by: CIDEr-D}
transformer: {max_words: 20, epochs: 12, captions_per_event: 5, decay_every: 3, validate_every: 2}
discriminators: {width: 64, dropout: 0.3, epochs: 10, rounds: 3, learning_rate: 0.003, validate_every: 2}

variants:
  best:
    supervision: {captions: msrvtt-text/train_captions.tsv}
    text: {min_count: 12}
    generator: {width: 192, dropout: 0.1, epochs: 5, batch_size: 32, learning_rate: 0.004, decay: 0.6, decay_every: 1,
                validate_every: 1}
    banks:
      - captions: msrvtt-text/train_captions.tsv
    retrieval: {pool: 20}
    selectors:
      best: {weights: {consensus: 0}, borrow: 1}
  # A model that can be handed on. It has no bank, as a bank is other people's captions.
  packaged:
    extends: best
    description: Trained on MSR-VTT's captions and 650 of its official test clips.
    generator: {epochs: 20, decay: 0.75, decay_every: 2, validate_every: 2, choose_by: cross-entropy}
    selector: packaged
    selectors:
      packaged: {weights: {consensus: 1.0, repeat: 0.3}, temperature: 0.7}

  # A pretrained model, at a size for two cores.
  vlm:
    vlm: {model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct}
  vlm-brief: {extends: vlm, vlm: {brevity: 3}}
  vlm-retrieved:
    banks:
      - training_events: true
    retrieval: {query: mean, centre: true}
  vlm-lora:
    vlm: {lora: {events: 200, epochs: 1}}

  # Fewer labelled clips, with the caption bank and without it. A smaller set gets more epochs.
  best-50: {extends: best, supervision: {videos: 50}}
  best-200: {extends: best, supervision: {videos: 200}}
  clips:
    extends: advinf
    selector: best
    banks:
      - training_events: true
    retrieval: {query: mean, pool: 20, centre: true}
  clips-200: {extends: clips, supervision: {videos: 200}, generator: {epochs: 24, decay_every: 6, validate_every: 4}}
  clips-50: {extends: clips, supervision: {videos: 50}, generator: {epochs: 48, decay_every: 12, validate_every: 8}}
