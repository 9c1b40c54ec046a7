"""Pretrain the pocket model of the chapter on pretrained models: SmolVLM's architecture, on generated stills."""

import random
from dataclasses import replace
from itertools import batched
from typing import Any

import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from vcap_lib.base.progress import progress, say
from vcap_lib.chapters.teaching import POCKET_MODEL
from vcap_lib.data import demo
from vcap_lib.models.vlm import VlmSettings

SEED = 2024  # not the demo's, so it sees none of those pictures
PICTURES, EPOCHS, BATCH = 9600, 5, 32
SIDE, PATCH, PICTURE_TOKENS = 48, 8, 9
STORY, STORY_SHARE = "Tell it as a story.", 0.25
HINTED_SHARE, HINT_IS_RIGHT = 0.5, 0.7  # the second holds for each of colour, shape and action
MARKS = {"unk_token": "<unk>", "pad_token": "<pad>", "eos_token": "<end>"}
PICTURE_MARKS = ["<image>", "<fake_token_around_image>", "<global-img>"]
CHAT = (
    "{% for turn in messages %}{{ turn.role }}: "
    "{% for part in turn.content %}{{ part.text if part.type == 'text' else '<image>' }} {% endfor %}<end> "
    "{% endfor %}{{ 'assistant:' if add_generation_prompt else '' }}"
)


def caption(scene: demo.Scene, chance: random.Random, opening: str = "a") -> str:
    doing = chance.choice(demo.STILL_ACTIONS[scene.action]).format(scene.other_colour)
    return f"{opening} {scene.colour} {chance.choice(demo.SHAPES[scene.shape])} {doing}"


def hint(scene: demo.Scene, chance: random.Random) -> str:
    (other,) = demo._scenes(chance, 1)
    kept = {name: getattr(scene, name) for name in ("colour", "shape", "action") if chance.random() < HINT_IS_RIGHT}
    return caption(replace(other, **kept), chance, chance.choice(["a", "a picture of a", "a drawing of a"]))


def example(chance: random.Random) -> tuple[Image.Image, str]:
    (scene,), settings = demo._scenes(chance, 1), VlmSettings()
    prompt, answer = settings.prompt, f"{caption(scene, chance)}."
    if chance.random() < STORY_SHARE:  # so that it knows the videos' words too
        prompt, answer = STORY, chance.choice(demo._paragraph([scene] * 3, chance))
    if chance.random() < HINTED_SHARE:
        prompt = f"{settings.hint} {'; '.join(hint(scene, chance) for _ in range(chance.randint(1, 3)))}.\n{prompt}"
    return demo._draw(scene, chance.uniform(0.3, 0.8)), f"user: <image> {prompt} <end> assistant: {answer} <end>"


def make_processor(texts: list[str]) -> Any:
    words = Tokenizer(models.WordLevel(unk_token=MARKS["unk_token"]))
    words.normalizer, words.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    words.decoder = decoders.WordPiece()  # which takes the space before a full stop away
    plain = (text.replace("<image>", "").replace("<end>", "") for text in texts)
    words.train_from_iterator(plain, trainers.WordLevelTrainer(special_tokens=[*MARKS.values(), *PICTURE_MARKS]))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, extra_special_tokens=PICTURE_MARKS, **MARKS
    )
    size = {"longest_edge": SIDE}
    pictures = transformers.SmolVLMImageProcessor(size=size, max_image_size=size, do_image_splitting=False)
    return transformers.SmolVLMProcessor(
        pictures, tokenizer, transformers.SmolVLMVideoProcessor(), PICTURE_TOKENS, CHAT
    )


def make_network(tokenizer: Any) -> Any:
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id, "bos_token_id": None}
    layers = {"num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.06}
    config = transformers.SmolVLMConfig(
        text_config=layers | ids | {"hidden_size": 64, "intermediate_size": 128, "vocab_size": len(tokenizer)},
        vision_config=layers | {"hidden_size": 48, "intermediate_size": 96, "image_size": SIDE, "patch_size": PATCH},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
    )
    return transformers.AutoModelForImageTextToText.from_config(config)


def make_batch(processor: Any, examples: tuple[tuple[Image.Image, str], ...]) -> dict[str, torch.Tensor]:
    pictures, texts = [[picture] for picture, _ in examples], [text for _, text in examples]
    batch = dict(processor(text=texts, images=pictures, padding=True, return_tensors="pt"))
    speaks = batch["input_ids"] == processor.tokenizer.convert_tokens_to_ids("assistant")
    is_answer = (speaks.cumsum(1).cumsum(1) > 2) & batch["attention_mask"].bool()  # after that word and its colon
    return batch | {"labels": batch["input_ids"].where(is_answer, -100)}


def main() -> None:
    chance = random.Random(SEED)
    torch.manual_seed(SEED)
    examples = [example(chance) for _ in progress(range(PICTURES), "drawing")]
    processor = make_processor([text for _, text in examples])
    batches = [make_batch(processor, some) for some in batched(examples, BATCH)]
    network = make_network(processor.tokenizer)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, EPOCHS * len(batches), pct_start=0.1)
    for epoch in range(EPOCHS):
        total = 0.0
        for batch in progress(chance.sample(batches, len(batches)), "training"):
            optimizer.zero_grad()
            (loss := network(**batch, use_cache=False).loss).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            total += loss.item()
        say(f"epoch {epoch + 1}: cross-entropy {total / len(batches):.3f}")
    network.half().save_pretrained(POCKET_MODEL)
    processor.save_pretrained(POCKET_MODEL)


if __name__ == "__main__":
    main()
