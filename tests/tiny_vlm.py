"""Image-text-to-text models of three families, with random weights and a few words."""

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
    elif family == "qwen3_5":
        config, processor = qwen(text, tokenizer)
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


def qwen(text, tokenizer):
    """A layer of linear attention, whose cache is written in place, and one of full attention."""
    text = text | {"model_type": "qwen3_5_text", "num_hidden_layers": 2, "num_key_value_heads": 2, "head_dim": 16}
    text |= {"layer_types": ["linear_attention", "full_attention"]}
    text |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2}
    text |= {"linear_num_value_heads": 2}
    text["rope_parameters"] = {"rope_theta": 100.0, "partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1]}
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    vision |= {"patch_size": 4, "num_position_embeddings": 16, "initializer_range": 0.2}
    tokens = {"image_token_id": 3, "vision_start_token_id": 4, "video_token_id": 5}
    config = transformers.Qwen3_5Config(text_config=text, vision_config=vision, **tokens)
    tokenizer._set_model_specific_special_tokens({"image_token": "<image>", "video_token": "<global-img>"})
    pictures = transformers.Qwen2VLImageProcessor(patch_size=4, size={"shortest_edge": 256, "longest_edge": 256})
    template = TEMPLATE.replace("<image>", "<fake_token_around_image> <image>")
    return config, transformers.Qwen3VLProcessor(pictures, tokenizer, transformers.Qwen3VLVideoProcessor(), template)


def video_model(folder, family):
    """InternVL or LLaVA-OneVision, with the published processors' sizes and a tower of one thin layer."""
    special = [*SPECIAL[:4], "<video>", "<img>", "</img>"]
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(special + WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    named = {"context_image_token": "<image>", "image_token": "<image>", "video_token": "<video>"}
    named |= {"start_image_token": "<img>", "end_image_token": "</img>"}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, unk_token="<unk>", pad_token="<pad>", eos_token="<end>", extra_special_tokens=named
    )
    template = TEMPLATE.replace("else part.text", "else '<video>' if part.type == 'video' else part.text")
    size = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = size | {"model_type": "llama", "vocab_size": len(tokenizer), "pad_token_id": 1, "eos_token_id": 2}
    if family == "internvl":
        config = transformers.InternVLConfig(text_config=text, vision_config=size, image_token_id=3)
        pictures = transformers.GotOcr2ImageProcessor(size={"height": 448, "width": 448})
        processor = transformers.InternVLProcessor(
            pictures, tokenizer, transformers.InternVLVideoProcessor(), 256, template
        )
    else:
        vision = size | {"model_type": "siglip_vision_model", "image_size": 384, "patch_size": 14}
        config = transformers.LlavaOnevisionConfig(
            text_config=text, vision_config=vision, image_token_index=3, video_token_index=4
        )
        pictures, videos = transformers.LlavaOnevisionImageProcessor(), transformers.LlavaOnevisionVideoProcessor()
        processor = transformers.LlavaOnevisionProcessor(pictures, tokenizer, videos, 729, "full", template)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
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
