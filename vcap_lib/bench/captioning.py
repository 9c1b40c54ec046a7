"""The speed of the default model of `vcap caption`, against Transformers by itself."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from vcap_lib.base.device import best_device
from vcap_lib.base.hub import SMOL_500M, load_network, load_pretrained, model_source
from vcap_lib.base.progress import progress
from vcap_lib.bench.measure import Measurement, race
from vcap_lib.bench.workloads import first_file
from vcap_lib.captioning.model import pretrained_options
from vcap_lib.data.annotations import read_videos
from vcap_lib.evaluation.sbert import Sbert
from vcap_lib.features.frames import pictures_of_event
from vcap_lib.models.vlm import Question, Vlm, VlmSettings
from vcap_lib.text.sentences import polished


def caption(data: Path, model: str = SMOL_500M, clips: int | None = None) -> Measurement:
    """On the first `clips` of msvd-80, or all. Loading the models and decoding the frames are not timed."""
    videos = list(read_videos(first_file(data, "msvd-80/captions.tsv")))[:clips]
    files = [first_file(data, f"msvd-80/videos/{video.id}.mp4") for video in videos]
    settings = VlmSettings(**pretrained_options(model))
    ours = torch.inference_mode()(Vlm(settings).write)
    baseline = _plain_captioner(settings)

    our_seconds = their_seconds = 0.0
    found, expected = [], []
    for video, file in progress(list(zip(videos, files, strict=True)), "captioning"):
        question = Question(pictures_of_event(file, video, 0, settings.frames, 1), settings.prompt)
        our_turn, their_turn, written, plain = race(partial(ours, question), partial(baseline, question), rounds=1)
        our_seconds += our_turn
        their_seconds += their_turn
        found.append(polished(written[0]))
        expected.append(polished(plain))

    metric = Sbert()
    references = [video.events[0].sentences for video in videos]
    our_score = 100 * float(np.mean(metric.statistics(found, references)["cosine"]))
    their_score = 100 * float(np.mean(metric.statistics(expected, references)["cosine"]))
    count = len(videos)
    same = sum(one == other for one, other in zip(found, expected, strict=True))
    check = f"SBERT {our_score:.1f} against {their_score:.1f}, and {same} of {count} sentences are the same"
    work = f"{model} on {settings.frames} frames of each of {count} clips of MSVD"
    details = {"sentences": found, "baseline_sentences": expected}
    agree = our_score >= their_score - 1
    return Measurement(count / our_seconds, count / their_seconds, "clips/s", agree, check, work, details)


def _plain_captioner(settings: VlmSettings) -> Callable[[Question], str]:
    """In float32, with cached keys and without tiles. It has the same bias to the full stop, and ends there."""
    import transformers

    name, source = settings.model, model_source(settings.model)
    processor = load_pretrained(transformers.AutoProcessor, name, source, do_image_splitting=False)
    network = load_network(transformers.AutoModelForImageTextToText, name, source, dtype="float32").to(best_device())
    full_stop = processor.tokenizer.convert_tokens_to_ids(".")

    @torch.inference_mode()
    def write(question: Question) -> str:
        shown = [{"type": "image", "image": each} for each in question.pictures]
        chat = [{"role": "user", "content": [*shown, {"type": "text", "text": question.text}]}]
        inputs = processor.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        tokens = network.generate(
            **inputs.to(network.device),
            use_cache=True,
            max_new_tokens=settings.max_tokens,
            sequence_bias={(full_stop,): settings.brevity},
            eos_token_id=[full_stop, processor.tokenizer.eos_token_id],
        )
        return processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()

    return write
