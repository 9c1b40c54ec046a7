"""Generated data that is small enough for a test, and needs no download."""

import json
import random
from types import SimpleNamespace

import numpy as np
import torch
import yaml
from PIL import Image

from vcap_lib.data.model import Event, Video
from vcap_lib.event_set import EventSet
from vcap_lib.models.generator import Generator, GeneratorSettings
from vcap_lib.models.s2vt import S2VT, S2vtSettings
from vcap_lib.models.transformer import Transformer, TransformerSettings
from vcap_lib.retrieval.auxiliary import AuxiliaryText
from vcap_lib.text.phrases import Phrase
from vcap_lib.text.vocabulary import Vocabulary

ANIMALS = ["dog", "cat", "horse", "bird"]
ACTIONS = ["runs", "jumps", "sleeps", "eats"]
ENDINGS = ["", "in the park", "on a hill", "near the old house"]
BACKBONE = "untrained/test_resnet"
TRAINING = {"width": 16, "epochs": 2, "batch_size": 8, "learning_rate": 0.02, "dropout": 0.1}
MINIATURE = [f"{model}={json.dumps(TRAINING)}" for model in ("generator", "s2vt", "transformer", "discriminators")] + [
    "data.demo={videos: 24, stills: 30}",
    f"streams.appearance={{backbone: {BACKBONE}, size: 32}}",
    "decoding.samples=8",
    "simple_baselines=[]",
    "also=[greedy]",
]


def stories(count, seed=0):
    """Each video's events as (sentence, vector). The vector tells the animal and the action."""
    chance = random.Random(seed)
    for _ in range(count):
        animal = chance.randrange(4)
        yield [
            (
                f"A {ANIMALS[animal]} {ACTIONS[action]} {chance.choice(ENDINGS)}".strip() + ".",
                np.eye(8)[animal] + np.eye(8)[4 + action] + [chance.gauss(0, 0.05) for _ in range(8)],
            )
            for action in chance.sample(range(4), chance.randint(1, 3))
        ]


def write_study(folder, videos=(32, 8, 8), **changes):
    """A study on stored features and its own word vectors. Its bank is the training events."""
    folder.mkdir(parents=True, exist_ok=True)
    features = {}
    for seed, (split, count) in enumerate(zip(("train", "val", "test"), videos, strict=True)):
        annotations = {}
        for number, events in enumerate(stories(count, seed)):
            sentences, vectors = zip(*events, strict=True)
            spans = [[2 * at, 2 * at + 2] for at in range(len(events))]
            annotations[f"{split}{number}"] = {"duration": spans[-1][1], "timestamps": spans, "sentences": sentences}
            features[f"{split}{number}"] = np.repeat(vectors, 2, 0)
        (folder / f"{split}.json").write_text(json.dumps(annotations))
    np.savez(folder / "features.npz", **features)
    words = sorted({*ANIMALS, *ACTIONS, *" ".join(ENDINGS).split()})
    vectors = np.random.default_rng(0).standard_normal((len(words), 5)).round(3)
    lines = [" ".join([word, *map(str, vector)]) for word, vector in zip(words, vectors, strict=True)]
    (folder / "glove.txt").write_text("\n".join(lines) + "\n")
    settings = {
        "run": ["attention-k1", "advinf"],
        "simple_baselines": [],
        "defaults": "published",
        "protocol": "paragraph",
        "data": {split: {"files": [f"{split}.json"]} for split in ("train", "val", "test")},
        "streams": {"appearance": {"file": "features.npz"}},
        "banks": [{"training_events": True}],
        "text": {"vectors": "glove.txt"},
        "generator": TRAINING | {"context_from": 0, "choose_by": "cross-entropy", "max_words": 10},
        "s2vt": TRAINING | {"max_words": 10},
        "transformer": TRAINING | {"choose_by": "cross-entropy", "max_words": 10},
        "discriminators": TRAINING | {"rounds": 1},
        "decoding": {"samples": 8},
    }
    (folder / "tiny.yaml").write_text(yaml.safe_dump(settings | changes))
    return folder / "tiny.yaml"


def examples(count=12, streams=None, auxiliary=None, noise=None):
    """Two streams of uneven lengths, two sentences an event, and none to three phrases."""
    chance = np.random.default_rng(0)
    videos = [
        Video(
            f"v{number}",
            tuple(Event((text, text.replace("A", "The old", 1))) for text, _ in events),
            split="train" if number < 0.75 * count else "val",
        )
        for number, events in enumerate(stories(count))
    ]
    texts = [text for video in videos for event in video.events for text in event.sentences]
    events = len(texts) // 2

    def stream(steps, width):
        lengths = chance.integers(1, steps + 1, events)
        values = chance.standard_normal((events, steps, width), np.float32)
        return SimpleNamespace(steps=values, lengths=lengths, width=width)

    phrases = [Phrase("old horse", "noun"), Phrase("park", "noun"), Phrase("runs", "verb")]
    captions = ["a", "old horse", "old horse in the park", "old horse runs in the park"]
    orders = {(event, None): [captions[event % 4]] for event in range(events)}
    auxiliary = auxiliary or AuxiliaryText(orders, {caption: phrases[:at] for at, caption in enumerate(captions)}, {})
    streams = streams or {"appearance": stream(4, 6), "motion": stream(3, 5)}
    return EventSet(videos, streams, Vocabulary.from_sentences(texts), 8, auxiliary, noise=noise)


def captioner(data, kind="attention", width=8):
    """An untrained model whose context matters, and whose sentences differ in length."""
    torch.manual_seed(0)
    if kind == "s2vt":
        model = S2VT(S2vtSettings(width=width, dropout=0), {"appearance": 6}, len(data.vocabulary))
    elif kind == "transformer":
        settings = TransformerSettings(width=width, heads=2, dropout=0, phrases=True, context=9)
        model = Transformer(settings, data.stream_widths, len(data.vocabulary))
    else:
        model = Generator(
            GeneratorSettings(width=width, dropout=0, fusion=kind), data.stream_widths, len(data.vocabulary)
        )
        torch.nn.init.normal_(model.context_gates.weight, std=width**-0.5)
    with torch.no_grad():
        model.output.weight *= 6
        model.output.bias[2] += 1
    return model.eval()


def batch(data, split="train"):
    chance = random.Random(0)
    return data.batch([told for events in data.split(split).values() for told in data.paragraphs(events, 2, chance)])


def write_video(path, shades, rate=4, codec="mpeg4", size=(32, 24)):
    """A frame for each shade: a grey level or an RGB colour."""
    import av  # a GPU's node may lack it

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, width=size[0], height=size[1])
        for shade in shades:
            colour = (shade,) * 3 if isinstance(shade, int) else shade
            container.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", size, colour))))
        container.mux(stream.encode())
    return path
