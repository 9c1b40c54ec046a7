"""From a unit's stages to a saved model's folder."""

from pathlib import Path

import torch

from vcap_lib.base.versions import code_version
from vcap_lib.cache.builder import Builder
from vcap_lib.captioning.saved import BANKS, FREQUENCIES, ModelConfig, SavedProposer, Tensors, write_model
from vcap_lib.features.streams import StreamSettings
from vcap_lib.study.pipeline import Pipeline


def export(pipeline: Pipeline, builder: Builder, variant: str, folder: Path) -> None:
    settings = pipeline.settings
    stage = pipeline.predictions(pipeline.own_selector, settings.data.held_out[0])
    if pipeline.model.may_ask_for:
        builder.build([stage])  # what a function needs shows in what it asks for
    builder.build(stage.inputs)
    captioner = stage.captioner.load(builder)
    needs = pipeline.needs | captioner.asked_for()

    # It carries only the streams and banks that its captioner, selector or proposer reads.
    reads_captions = bool(stage.events.k_aux) or "retrieved" in needs
    phrases_of_speech = bool(stage.events.k_aux) and pipeline.borrow_from == "speech"
    searches = "retrieved" in needs or stage.selector.reads_pool or (reads_captions and not phrases_of_speech)
    reads_features = "features" in needs or stage.discriminators or "siglip" in stage.selector.weights
    read = list(stage.events.streams) if reads_features else []
    streams = list(read)
    if searches:
        streams.append(str(pipeline.neighbours.retrieval.stream))

    tensors: Tensors = {"captioner": stage.captioner.weights()}
    tensors |= {kind: each.weights() for kind, each in stage.discriminators.items()}
    saved_proposer = None
    if proposer := pipeline.proposals and pipeline.proposals.proposer:
        saved_proposer = SavedProposer(name=proposer.part, options=dict(proposer.options), stream=proposer.stream)
        tensors["proposer"] = builder.built(proposer).weights()
        if proposer.proposer.looks:
            streams.append(proposer.stream)
    if streams:
        features = builder.built(pipeline.annotated).features
        tensors["means"] = {name: torch.from_numpy(features[name].mean) for name in streams}
        tensors["scales"] = {name: torch.tensor(features[name].scale) for name in streams}

    files = {FREQUENCIES: stage.frequencies.file} if stage.frequencies else {}
    for number, bank in enumerate(pipeline.banks if searches else []):
        files |= {f"{BANKS}/{number:03d}/{file.name}": file for file in builder.built(bank).folder.glob("part-*")}
    word_vectors = None
    if (reads_captions or "vectors" in needs) and settings.text.vectors:
        word_vectors = f"word-vectors-{Path(settings.text.vectors).name}"
        files[word_vectors] = pipeline.sources.path(settings.text.vectors)

    discriminators = {kind: each.chosen() for kind, each in stage.discriminators.items()}
    config = ModelConfig(
        about=" ".join(filter(None, [f"{variant}, seed {pipeline.seed}.", settings.description])),
        made_by=code_version(),
        streams={name: _without_folder(settings.streams[name]) for name in streams},
        read=read,
        steps=captioner.event_settings.steps,
        from_text=bool(settings.supervision.captions),
        captioner=captioner.name,
        options=captioner.options(),
        max_words=captioner.event_settings.max_words,
        discriminators=next(iter(discriminators.values()), settings.discriminators),
        discriminator_widths={kind: each.width for kind, each in discriminators.items()},
        selector=stage.selector,
        decoding=stage.decoding,
        seed=pipeline.seed,
        retrieval=pipeline.neighbours.retrieval if searches else None,
        k_aux=stage.events.k_aux,
        borrow_from=pipeline.borrow_from,
        reads_speech="speech" in needs or phrases_of_speech,
        whisper=settings.whisper,
        word_vectors=word_vectors,
        proposer=saved_proposer,
        words=stage.events.vocabulary.vocabulary.words if stage.events.vocabulary else [],
    )
    write_model(folder, config, tensors, files)


def _without_folder(stream: StreamSettings) -> StreamSettings:
    return stream.model_copy(update={"file": stream.file and Path(stream.file).name})
