"""From a unit's stages to a model's folder."""

from pathlib import Path

import torch

from vcap_lib.captioning.stored import BANKS, FREQUENCIES, Description, Tensors, write_model
from vcap_lib.study.cache import code_version
from vcap_lib.study.pipeline import Pipeline


def export(pipeline: Pipeline, variant: str, folder: Path) -> None:
    settings, stage = pipeline.settings, pipeline.predictions(pipeline.settings.selector, "val")
    reads_phrases = stage.material.phrases is not None
    files: dict[str, Path] = {}
    retrieval, word_vectors = None, None
    streams = stage.material.streams
    if reads_phrases or stage.jury.neighbours:
        retrieval = settings.retrieval.model_copy(update={"stream": pipeline.neighbours.stream})
        streams = tuple(dict.fromkeys([*streams, pipeline.neighbours.stream]))
        for number, bank in enumerate(pipeline.banks):
            files |= {f"{BANKS}/{number:03d}/{file.name}": file for file in bank.folder.glob("part-*")}
    if reads_phrases and settings.text.vectors:
        source = pipeline.sources.path(settings.text.vectors)
        files[word_vectors := f"word-vectors-{source.name}"] = source
    if stage.jury.frequencies:
        files[FREQUENCIES] = stage.jury.frequencies.file
    description = Description(
        about=" ".join(filter(None, [f"{variant}, seed {pipeline.seed}.", settings.description])),
        made_by=code_version(),
        streams={name: settings.streams[name] for name in streams},
        steps=pipeline.model_settings.steps,
        from_text=bool(settings.supervision.captions),
        fusion=pipeline.captioner.fusion,
        width=pipeline.model_settings.width,
        max_words=pipeline.model_settings.max_words,
        discriminator_width=settings.discriminators.width,
        head=settings.discriminators.head,
        search=stage.selector.search,
        weights=stage.selector.weights,
        borrow=stage.selector.borrow,
        decoding=stage.decoding,
        seed=pipeline.seed,
        retrieval=retrieval,
        k_aux=settings.k_aux if reads_phrases else None,
        word_vectors=word_vectors,
        words=pipeline.vocabulary.vocabulary.words,
    )
    seen = pipeline.annotated.features
    networks = {"captioner": pipeline.captioner, **stage.jury.discriminators}
    tensors: Tensors = {part: each.network.state_dict() for part, each in networks.items()}
    tensors["means"] = {name: torch.from_numpy(seen[name].mean) for name in streams}
    tensors["scales"] = {name: torch.tensor(seen[name].scale) for name in streams}
    write_model(folder, description, tensors, files)
