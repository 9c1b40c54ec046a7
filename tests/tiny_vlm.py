"""Image-text-to-text models of two families, with random weights and a few words."""

import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["a", "red", "blue", "wall", "is", "shown", ".", "user", "assistant", ":"]
SPECIAL = ["<unk>", "<pad>", "<end>", "<image>", "<fake_token_around_image>", "<global-img>"]
TEMPLATE = (
    "{% for message in messages %}{{ message.role }} :{% for part in message.content %} "
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %} <end> {% endfor %}"
    "{% if add_generation_prompt %}assistant :{% endif %}"
)


def write_vlm(folder, family="smolvlm"):
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(SPECIAL + WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    named = {"unk_token": "<unk>", "pad_token": "<pad>", "eos_token": "<end>", "extra_special_tokens": SPECIAL[3:]}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, **named)
    size = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    size |= {"initializer_range": 0.2}
    text = size | {"model_type": "llama", "vocab_size": len(tokenizer), "pad_token_id": 1, "eos_token_id": 2}
    shared = {"text_config": text, "vision_config": size | {"image_size": 16, "patch_size": 4}, "image_token_id": 3}
    if family == "smolvlm":
        config, side = transformers.SmolVLMConfig(**shared, pad_token_id=1), {"longest_edge": 16}
        pictures = transformers.SmolVLMImageProcessor(size=side, max_image_size=side)
        videos = transformers.SmolVLMVideoProcessor()
        processor = transformers.SmolVLMProcessor(pictures, tokenizer, videos, 4, TEMPLATE)
    else:
        config = transformers.LlavaConfig(**shared, vision_feature_layer=-1)
        pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
        processor = transformers.LlavaProcessor(pictures, tokenizer, 4, "default", TEMPLATE, "<image>", 1)
    torch.manual_seed(0)
    network = transformers.AutoModelForImageTextToText.from_config(config)
    network.generation_config.suppress_tokens = [0, 1, 3, 4, 5]
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def write_scenes(folder, scenes):
    """A frame a second: "r" is red and "b" blue, both with a white corner, and "_" is all black."""
    folder.mkdir(parents=True)
    for second, scene in enumerate(scenes):
        picture = Image.new("RGB", (32, 24), {"r": "red", "b": "blue", "_": "black"}[scene])
        picture.paste("black" if scene == "_" else "white", (0, 0, 8, 8))
        picture.save(folder / f"{second:03d}.png")
    return folder
