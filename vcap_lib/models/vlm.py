"""An image-text-to-text model of Transformers, which answers a question about pictures and scores given answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from PIL import Image
from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, field_validator
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from vcap_lib.base.code import checksum
from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import replacing
from vcap_lib.base.hub import BUILT_IN, SMOL_500M, load_network, load_pretrained, loading, model_folder, model_source
from vcap_lib.base.int8 import infer_in_int8
from vcap_lib.base.settings import Settings
from vcap_lib.base.weights import save_weights
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.text.sentences import sentence_ends, whole_sentences

CAVEAT = "A pretrained model may have seen these videos or their captions, which would flatter its scores"


class LoraSettings(TrainingSettings):
    rank: int = Field(default=8, ge=1, le=1024)
    alpha: PositiveFloat = 16
    events: PositiveInt | None = None  # so many training events, drawn by the seed; or else all
    captions_per_event: PositiveInt = 5
    epochs: PositiveInt = 2
    batch_size: PositiveInt = 4
    warmup: float = Field(default=0.1, ge=0)
    decay: float = Field(default=0.5, gt=0, le=1)
    decay_every: PositiveInt = 1


class VlmSettings(Settings):
    model: str = Field(default=SMOL_500M, min_length=1)
    revision: str | None = None
    precision: Literal["auto", "float32", "bfloat16", "float16", "int8"] = "auto"
    processor: dict[str, JsonValue] = {}
    frames: int = Field(default=1, ge=1, le=256)
    seconds_per_frame: float = Field(default=0, ge=0)  # among several events, a short one then gets fewer frames
    prompt: str = Field(default="What is happening? Answer in one short sentence.", pattern=r"\S")
    retrieved: Literal["none", "captions", "phrases"] = "none"
    captions: int = Field(default=3, ge=1, le=10)  # how many of the retrieved ones are used
    hint: str = "Similar videos show:"
    one_sentence: bool = True
    brevity: float = Field(default=0, ge=0)  # added to the logit of the full stop
    max_tokens: int = Field(default=96, ge=1, le=2000)
    lora: LoraSettings | None = None

    @field_validator("model")
    @classmethod
    def _absolute_if_folder(cls, model: str) -> str:
        """So that a saved model finds it from anywhere."""
        return str(model_folder(model) or model)

    @property
    def pinned(self) -> str | None:
        return self.revision or BUILT_IN.get(self.model)


_ANSWER = "ANSWER"  # shows where a chat template puts an answer


@dataclass(frozen=True)
class Question:
    pictures: list[Image.Image]
    text: str


class Vlm:
    """It takes one question at a time, so no answer depends on a batch. `adapter` is all that tuning changes."""

    def __init__(self, settings: VlmSettings, tower: Path | None = None, tuned: Mapping[str, Tensor] | None = None):
        self.settings = settings
        self.processor, self.network = _load(settings)
        self.adapter = _add_lora(self.network, settings.lora) if settings.lora else nn.ParameterDict()
        if tower:
            remember_tower(self.network, tower)
        if tuned is not None:
            try:
                self.adapter.load_state_dict(tuned)
            except RuntimeError:
                raise InputError(f"the stored adapter does not fit the model '{settings.model}'") from None

    def write(self, question: Question, count: int = 1, temperature: float = 0, beams: bool = False) -> list[str]:
        """`count` samples, or the sentences of a beam of that size. At temperature 0, the greedy one alone."""
        count = count if temperature or beams else 1
        prompt, memory = self._read(question, count)
        tokenizer, start, settings = self.processor.tokenizer, prompt.shape[1], self.settings

        def has_a_sentence(tokens: Tensor, scores: object) -> Tensor:
            texts = tokenizer.batch_decode(tokens[:, start:], skip_special_tokens=True)
            return torch.tensor([bool(sentence_ends(text)) for text in texts], device=tokens.device)

        sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        written = self.network.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            past_key_values=memory,
            max_new_tokens=settings.max_tokens,
            min_new_tokens=1,
            num_return_sequences=count,
            num_beams=count if beams else 1,
            do_sample=bool(temperature),
            stopping_criteria=[has_a_sentence] if settings.one_sentence else None,
            sequence_bias={(tokenizer.convert_tokens_to_ids("."),): settings.brevity} if settings.brevity else None,
            **sampling,
        )[:, start:]
        finished = [any(token in self._end_tokens for token in row) for row in written.tolist()]
        texts = tokenizer.batch_decode(written, skip_special_tokens=True)
        return [whole_sentences(*each, settings.one_sentence) for each in zip(texts, finished, strict=True)]

    def log_probabilities(self, question: Question, answers: Sequence[str]) -> tuple[Tensor, int]:
        """Each answer's total, its end included, and the number of all their tokens."""
        prompt, memory = self._read(question, len(answers))
        rows = [prompt.new_tensor(self._tokens_of(answer)) for answer in answers]
        targets = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
        # The padding comes last, where no real token attends to it.
        tokens = torch.cat([prompt[:, -1:].expand(len(rows), 1), targets[:, :-1].clamp(min=0)], 1)
        logits = self.network(input_ids=tokens, past_key_values=memory).logits.float()
        losses = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        return -losses.view_as(targets).sum(1), sum(map(len, rows))

    def _read(self, question: Question, rows: int) -> tuple[Tensor, Any]:
        """The prompt's tokens, and the keys and values of all but the last. It is read once for all `rows` answers."""
        content = [*({"type": "image", "image": each} for each in question.pictures), _text(question.text)]
        chat, as_tensors = [{"role": "user", "content": content}], {"return_dict": True, "return_tensors": "pt"}
        try:
            inputs = self.processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=True, **as_tensors)
        except ValueError as error:
            raise InputError(f"the model '{self.settings.model}' cannot read its prompt: {error}") from None
        prompt = inputs.to(self.network.device, self.network.dtype)["input_ids"]
        shorter = {name: each[:, :-1] for name, each in inputs.items() if getattr(each, "shape", ()) == prompt.shape}
        memory = self.network(**{**inputs, **shorter}, use_cache=True, logits_to_keep=1).past_key_values
        memory.reorder_cache(prompt.new_zeros(rows))
        return prompt, memory

    @property
    def _end_tokens(self) -> list[int]:
        ends = self.network.generation_config.eos_token_id
        return ends if isinstance(ends, list) else [self.processor.tokenizer.eos_token_id if ends is None else ends]

    def _tokens_of(self, answer: str) -> list[int]:
        """As the chat template continues a prompt with it, up to the token that ends the turn."""
        chat = [{"role": "user", "content": [_text("?")]}, {"role": "assistant", "content": [_text(_ANSWER)]}]
        asked = self.processor.apply_chat_template(chat[:1], add_generation_prompt=True)
        before, _, after = self.processor.apply_chat_template(chat).rpartition(_ANSWER)
        lead, encode = before[len(asked) :] if before.startswith(asked) else "", self.processor.tokenizer.encode
        ends = [token for token in encode(after, add_special_tokens=False) if token in self._end_tokens]
        return [*encode(lead + answer, add_special_tokens=False), (ends or self._end_tokens)[0]]


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _load(settings: VlmSettings) -> tuple[Any, Any]:
    import transformers

    name = settings.model
    source = model_source(name, settings.revision)
    device = best_device()
    # A CPU without instructions for bfloat16 is many times slower in it.
    halves = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    precision = ("bfloat16" if halves else "float32") if settings.precision == "auto" else settings.precision
    if in_int8 := precision == "int8":
        if device.type != "cpu":
            raise InputError("vlm.precision int8 is for the CPU. On a GPU, leave it at auto")
        precision = "float32"
    with loading(f"the model '{name}'", source):
        config = load_pretrained(transformers.AutoConfig, name, source)
        if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or config.is_encoder_decoder:
            raise ValueError(f"a {config.model_type} model is no image-text-to-text decoder")
        network = load_network(transformers.AutoModelForImageTextToText, name, source, dtype=precision)
        # Cut into tiles, a frame would cost SmolVLM and its kin up to 17 times as much.
        options = {"do_image_splitting": False} | settings.processor
        processor = load_pretrained(transformers.AutoProcessor, name, source, **options)
        if not processor.chat_template:
            raise ValueError("it has no chat template")
    if in_int8:  # the tower alone: it takes most of the time, and LoRA needs gradients through the language model
        writing = {*network.get_decoder().modules(), network.get_output_embeddings()}
        infer_in_int8(layer for layer in network.modules() if layer not in writing)
    return processor, network.requires_grad_(False).to(device).eval()


def _add_lora(network: Any, settings: LoraSettings) -> nn.ParameterDict:
    """On every linear layer of the language model. The result shares the new weights, and holds no other."""
    from peft import LoraConfig, inject_adapter_in_model

    config = LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules="all-linear")
    decoder = inject_adapter_in_model(config, network.get_decoder())
    added = {name.replace(".", "-"): each for name, each in decoder.named_parameters() if each.requires_grad}
    for weight in added.values():
        weight.data = weight.data.float()  # small updates would vanish in 16 bits
    return nn.ParameterDict(added)


_USUAL_OUTPUTS = {"pooler_output", "last_hidden_state", "hidden_states", "attentions"}


def remember_tower(network: Any, folder: Path) -> None:
    """A model that takes more from its tower than the pictures' tokens is left to run it every time."""
    from transformers.modeling_outputs import BaseModelOutputWithPooling

    if not (look := getattr(network.base_model, "get_image_features", None)):
        return

    def remembered(*arguments: Any, **named: Any) -> Any:
        given = [each for each in (*arguments, *named.values()) if isinstance(each, Tensor)]
        content = b"".join(str(each.shape).encode() + each.float().cpu().numpy().tobytes() for each in given)
        file = folder / f"{checksum(content)}.safetensors"
        try:
            stored = load_file(file, str(network.device))
        except (OSError, SafetensorError):
            seen = look(*arguments, **named)
            if getattr(seen, "pooler_output", None) is not None and seen.keys() <= _USUAL_OUTPUTS:
                _keep(seen.pooler_output, file)
            return seen
        tokens: Any = stored["all"] if "all" in stored else [stored[str(at)] for at in range(len(stored))]
        return BaseModelOutputWithPooling(pooler_output=tokens)

    network.base_model.get_image_features = torch.no_grad()(remembered)


def _keep(tokens: Any, file: Path) -> None:
    """Some models give one tensor, and others one for each picture."""
    named = {"all": tokens} if isinstance(tokens, Tensor) else {str(at): each for at, each in enumerate(tokens)}
    with replacing(file) as scratch:
        save_weights(named, scratch)
