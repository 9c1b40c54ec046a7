"""An image-text-to-text model of Transformers, which answers a question about pictures and scores given answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, ValidationInfo, field_validator, model_validator
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from vcap_lib.base.chat import ChatSettings, Endpoint
from vcap_lib.base.code import checksum
from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import replacing
from vcap_lib.base.hub import BUILT_IN, SMOL_500M, load_network, load_pretrained, loading, model_folder, model_source
from vcap_lib.base.int8 import infer_in_int8
from vcap_lib.base.weights import save_weights
from vcap_lib.models.adapters import add_adapter, base_of
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.text.sentences import REASONING_TAG, has_whole_sentence, whole_sentences, without_reasoning

_ANSWER = "ANSWER"  # shows where a chat template puts an answer
_REASONING_TOKENS = 2048  # allowed beside `max_tokens`, to a model that reasons though it is asked not to
_SERVED_TOKENS = 1024
_USUAL_OUTPUTS = {"pooler_output", "last_hidden_state", "hidden_states", "attentions"}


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


class VlmSettings(ChatSettings):
    endpoint: Endpoint | None = None  # of a server, which `model` is then asked of
    model: str = Field(default=SMOL_500M, min_length=1)
    revision: str | None = None
    precision: Literal["auto", "float32", "bfloat16", "float16", "int8"] = "auto"
    processor: dict[str, JsonValue] = {}
    frames: int = Field(default=1, ge=1, le=256)
    frames_as: Literal["auto", "pictures", "video"] = "auto"
    seconds_per_frame: float = Field(default=0, ge=0)  # among several events, a short one then gets fewer frames
    prompt: str = Field(default="What is happening? Answer in one short sentence.", pattern=r"\S")
    retrieved: Literal["none", "captions", "phrases"] = "none"
    captions: int = Field(default=3, ge=1, le=10)  # how many of the retrieved ones are used
    hint: str = "Similar videos show:"
    speech: bool = False
    speech_hint: str = "What is said in the video:"
    one_sentence: bool = True
    brevity: float = Field(default=0, ge=0)  # added to the logit of the full stop
    max_tokens: int = Field(default=96, ge=1, le=100_000)
    lora: LoraSettings | None = None
    max_side: PositiveInt = 1024  # of the pictures that go to a server
    request: dict[str, JsonValue] = {}  # further fields of each request to a server

    @model_validator(mode="before")
    @classmethod
    def _with_room_on_a_server(cls, values: Any) -> Any:
        """A server counts reasoning among the tokens, and cannot be stopped after a sentence."""
        is_served = isinstance(values, dict) and values.get("endpoint")
        return {"max_tokens": _SERVED_TOKENS} | values if is_served else values

    @field_validator("request")
    @classmethod
    def _without_own_fields(cls, request: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if own := request.keys() & {"model", "messages", "content", "read", "stream", "n"}:
            raise ValueError(f"'{min(own)}' cannot be set here")
        return request

    @field_validator("model")
    @classmethod
    def _absolute_if_folder(cls, model: str, info: ValidationInfo) -> str:
        """So that a saved model finds it from anywhere."""
        return model if info.data.get("endpoint") else str(model_folder(model) or model)

    @property
    def pinned(self) -> str | None:
        return self.revision or BUILT_IN.get(self.model)


@dataclass(frozen=True)
class Question:
    pictures: list[Image.Image]
    text: str
    seconds: float | None = None  # the length of the video that the pictures are spread over, if they are its frames


class Vlm:
    """It takes one question at a time, so no answer depends on a batch. `adapter` is all that tuning changes.

    `tower` is a folder that keeps the vision tower's outputs, and `tuned` holds a trained adapter's weights.
    """

    def __init__(self, settings: VlmSettings, tower: Path | None = None, tuned: Mapping[str, Tensor] | None = None):
        self.settings = settings
        self.processor, self.network = _load(settings)
        tokenizer = self.processor.tokenizer
        special = {token: each.content for token, each in tokenizer.added_tokens_decoder.items() if each.special}
        self._unprinted = {token for token, text in special.items() if not REASONING_TAG.fullmatch(text)}
        self.network.generation_config = _plain_search(self.network.generation_config, tokenizer, self._unprinted)
        self._end_tokens = self.network.generation_config.eos_token_id
        # A processor would take an argument that the template does not know for one of its own.
        switchable = "enable_thinking" in str(self.processor.chat_template)
        self._no_reasoning = {"enable_thinking": False} if switchable else {}
        self._takes_video = _takes_video(settings, self.processor, self.network.config.model_type)
        self.adapter = _add_lora(self.network, settings.lora) if settings.lora else nn.ParameterDict()
        if tower:
            _remember_tower(self.network, tower)
        if tuned is not None:
            try:
                self.adapter.load_state_dict(tuned)
            except RuntimeError:
                raise InputError(f"the stored adapter does not fit the model '{settings.model}'") from None

    def write(self, question: Question, count: int = 1, temperature: float = 0, beams: bool = False) -> list[str]:
        """`count` samples, or the sentences of a beam of that size. At temperature 0, the greedy one alone."""
        settings = self.settings
        count = count if temperature or beams else 1
        prompt, memory = self._read(question, count)
        start = prompt.shape[1]
        # Some templates open the reasoning themselves.
        opening = "<think>" if without_reasoning(self._rendered()) is None else ""

        def stops(rows: Tensor, scores: object) -> Tensor:
            return rows.new_tensor([self._is_complete(opening, row) for row in rows[:, start:].tolist()]).bool()

        options: dict[str, Any] = {}
        if temperature:
            options |= {"do_sample": True, "temperature": temperature, "top_k": 0}
        full_stop = self.processor.tokenizer.convert_tokens_to_ids(".")
        if settings.brevity and full_stop not in (None, self.processor.tokenizer.unk_token_id):
            options["sequence_bias"] = {(full_stop,): settings.brevity}
        written = self.network.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            past_key_values=memory,
            max_new_tokens=settings.max_tokens + _REASONING_TOKENS,
            min_new_tokens=1,
            num_return_sequences=count,
            num_beams=count if beams else 1,
            stopping_criteria=[stops],
            **options,
        )
        sentences = []
        for row in written[:, start:].tolist():
            answer = without_reasoning(opening + self._decoded(row))
            finished = any(token in self._end_tokens for token in row)
            if answer is not None:
                sentences.append(whole_sentences(answer, finished, settings.one_sentence))
        if not sentences:
            raise InputError(
                f"the model '{settings.model}' reasoned without coming to an answer. "
                "Raise vlm.max_tokens, or take a variant of it that does not reason"
            )
        return sentences

    def _decoded(self, tokens: list[int]) -> str:
        return self.processor.tokenizer.decode([token for token in tokens if token not in self._unprinted])

    def _is_complete(self, opening: str, tokens: list[int]) -> bool:
        """Whether the answer, which comes after any reasoning, has all its tokens or the one sentence asked for."""
        text = opening + self._decoded(tokens)
        answer = without_reasoning(text)
        if answer is None:
            return False
        if answer != text:
            tokens = self.processor.tokenizer.encode(answer, add_special_tokens=False)
        return len(tokens) >= self.settings.max_tokens or (self.settings.one_sentence and has_whole_sentence(answer))

    def log_probabilities(self, question: Question, answers: Sequence[str]) -> tuple[Tensor, int]:
        """Each answer's total, its end included, and the number of all their tokens."""
        rows = [torch.tensor(self._tokens_of(answer), device=self.network.device) for answer in answers]
        targets = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
        if self.adapter and torch.is_grad_enabled():  # some models write their cache in place, which breaks gradients
            inputs = self._inputs(question)
            logits = nn.utils.rnn.pad_sequence([self._plain_logits(inputs, row) for row in rows], batch_first=True)
        else:
            prompt, memory = self._read(question, len(answers))
            # The padding comes last, where no real token attends to it.
            tokens = torch.cat([prompt[:, -1:].expand(len(rows), 1), targets[:, :-1].clamp(min=0)], 1)
            logits = self.network(input_ids=tokens, past_key_values=memory).logits
        losses = nn.functional.cross_entropy(logits.float().flatten(0, 1), targets.flatten(), reduction="none")
        return -losses.view_as(targets).sum(1), sum(map(len, rows))

    def _plain_logits(self, inputs: Mapping[str, Any], answer: Tensor) -> Tensor:
        """(answer's tokens, vocabulary), from one pass over the prompt and the answer, without a cache."""
        longer = dict(inputs)
        for name, each in _for_each_token(inputs).items():  # masks and token types go on as the prompt ends
            longer[name] = torch.cat([each, each[:, -1:].expand(1, len(answer) - 1)], 1)
        longer["input_ids"] = torch.cat([inputs["input_ids"], answer[None, :-1]], 1)
        return self.network(**longer, use_cache=False, logits_to_keep=len(answer)).logits[0, -len(answer) :]

    def _inputs(self, question: Question) -> Mapping[str, Any]:
        """The network's inputs for the question, up to where the answer starts."""
        shown: list[dict[str, Any]] = [{"type": "image", "image": each} for each in question.pictures]
        options: dict[str, Any] = {}
        if self._takes_video and question.seconds and len(question.pictures) > 1:
            frames = np.stack([np.asarray(each.resize(question.pictures[0].size)) for each in question.pictures])
            shown = [{"type": "video", "video": frames}]
            options = {"do_sample_frames": False, "video_metadata": [_times(len(frames), question.seconds)]}
        elif hasattr(self.processor.image_processor, "crop_to_patches"):  # InternVL's tiles heed only this argument
            options = {"crop_to_patches": self.settings.processor.get("crop_to_patches", False)}
        try:
            inputs = self.processor.apply_chat_template(
                [{"role": "user", "content": [*shown, _text(question.text)]}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs=options,
                **self._no_reasoning,
            )
        except ValueError as error:
            raise InputError(f"the model '{self.settings.model}' cannot read its prompt: {error}") from None
        return inputs.to(self.network.device, self.network.dtype)

    @torch.no_grad()
    def _read(self, question: Question, rows: int) -> tuple[Tensor, Any]:
        """The prompt's tokens, and the keys and values of all but the last. It is read once for all `rows` answers."""
        inputs = self._inputs(question)
        prompt = inputs["input_ids"]
        shorter = {name: each[:, :-1] for name, each in _for_each_token(inputs).items()}
        memory = self.network(**{**inputs, **shorter}, use_cache=True, logits_to_keep=1).past_key_values
        memory.reorder_cache(prompt.new_zeros(rows))
        return prompt, memory

    def _rendered(self, answer: str | None = None) -> str:
        """The chat template's text for a question and this answer, or else up to where the answer starts."""
        chat = [{"role": "user", "content": [_text("?")]}]
        if answer:
            chat.append({"role": "assistant", "content": [_text(answer)]})
        return self.processor.apply_chat_template(chat, add_generation_prompt=not answer, **self._no_reasoning)

    def _tokens_of(self, answer: str) -> list[int]:
        """As the chat template continues a prompt with it, up to the token that ends the turn."""
        encode = self.processor.tokenizer.encode
        asked = self._rendered()
        before, _, after = self._rendered(_ANSWER).rpartition(_ANSWER)
        lead = before[len(asked) :] if before.startswith(asked) else ""
        if without_reasoning(asked + lead) is None:
            lead += "</think>\n\n"
        ends = [token for token in encode(after, add_special_tokens=False) if token in self._end_tokens]
        return [*encode(lead + answer, add_special_tokens=False), (ends or self._end_tokens)[0]]


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _takes_video(settings: VlmSettings, processor: Any, family: str) -> bool:
    """SmolVLM2, whose template need not name video, keeps its pictures unless video is asked for."""
    is_smol = family == "smolvlm"
    has_mode = getattr(processor, "video_processor", None) is not None and (
        is_smol or "video" in str(processor.chat_template)
    )
    if settings.frames_as == "video" and not has_mode:
        raise InputError(f"the model '{settings.model}' has no video mode. Leave `frames_as` at auto")
    return settings.frames_as == "video" or (settings.frames_as == "auto" and has_mode and not is_smol)


def _times(count: int, seconds: float) -> dict[str, Any]:
    """Transformers' metadata for frames in the middles of `count` equal parts. It counts frames, so each is 1 ms."""
    total = max(count, round(1000 * seconds))
    numbers = [int((at + 0.5) / count * total) for at in range(count)]
    return {"fps": 1000, "total_num_frames": total, "frames_indices": numbers, "duration": seconds}


def _for_each_token(inputs: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name: each for name, each in inputs.items() if getattr(each, "shape", ()) == inputs["input_ids"].shape}


def _load(settings: VlmSettings) -> tuple[Any, Any]:
    """The processor, and the frozen network on its device."""
    import transformers

    given = model_source(settings.model, settings.revision)
    base = base_of(given)
    name, source = base or (settings.model, given)
    adapter = given if base and isinstance(given, Path) else None
    if adapter and settings.lora:
        raise InputError(f"{adapter}: is an adapter, and vlm.lora tunes a whole model. Merge it into its base first")
    device = best_device()
    dtype = _dtype(settings.precision, device)
    with loading(f"the model '{settings.model}'", source):
        config = load_pretrained(transformers.AutoConfig, name, source)
        if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or config.is_encoder_decoder:
            raise ValueError(f"a {config.model_type} model is no image-text-to-text decoder")
        # Cut into tiles, a frame would cost SmolVLM and its kin up to 17 times as much.
        options = {"do_image_splitting": False} | settings.processor
        has_processor = adapter and any(adapter.glob("*processor_config.json"))
        processor = load_pretrained(transformers.AutoProcessor, name, adapter if has_processor else source, **options)
        if config.model_type == "internvl":  # one tower reads both, but InternVL3.5's settings for video are amiss
            for each in ("size", "image_mean", "image_std"):
                setattr(processor.video_processor, each, getattr(processor.image_processor, each))
        if not processor.chat_template:
            raise ValueError("it has no chat template")
        network = load_network(transformers.AutoModelForImageTextToText, name, source, dtype=dtype)
        if adapter:
            add_adapter(network, adapter)
    if settings.precision == "int8":
        # The tower alone: it takes most of the time, and LoRA needs gradients through the language model.
        writing = {*network.get_decoder().modules(), network.get_output_embeddings()}
        infer_in_int8(layer for layer in network.modules() if layer not in writing)
    return processor, network.requires_grad_(False).to(device).eval()


def _dtype(precision: str, device: torch.device) -> str:
    if precision == "auto":  # a CPU without instructions for bfloat16 is many times slower in it
        halves = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return "bfloat16" if halves else "float32"
    if precision == "int8" and device.type != "cpu":
        raise InputError("vlm.precision int8 is for the CPU. On a GPU, leave it at auto")
    return "float32" if precision == "int8" else precision


def _plain_search(stored: Any, tokenizer: Any, unprinted: set[int]) -> Any:
    """Of a model's stored generation settings, those about special tokens. Any other would change the search."""
    from transformers import GenerationConfig

    ends = tokenizer.eos_token_id if stored.eos_token_id is None else stored.eos_token_id
    ends = ends if isinstance(ends, list) else [ends]
    banned = [token for token in stored.suppress_tokens or [] if token in unprinted and token not in ends]
    return GenerationConfig(eos_token_id=ends, pad_token_id=stored.pad_token_id, suppress_tokens=banned or None)


def _add_lora(network: Any, settings: LoraSettings) -> nn.ParameterDict:
    """On every linear layer of the language model. The result shares the new weights, and holds no other."""
    from peft import LoraConfig, inject_adapter_in_model

    config = LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules="all-linear")
    decoder = inject_adapter_in_model(config, network.get_decoder())
    added = {name.replace(".", "-"): each for name, each in decoder.named_parameters() if each.requires_grad}
    for weight in added.values():
        weight.data = weight.data.float()  # small updates would vanish in 16 bits
    return nn.ParameterDict(added)


def _remember_tower(network: Any, folder: Path) -> None:
    """Keep the frozen tower's outputs in `folder`, by the pixels that gave them.

    A model that takes more from its tower than the pictures' tokens is left to run it every time.
    """
    from transformers.modeling_outputs import BaseModelOutputWithPooling

    def remembered(look: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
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

    for name in ("get_image_features", "get_video_features"):
        if method := getattr(network.base_model, name, None):
            setattr(network.base_model, name, partial(torch.no_grad()(remembered), method))


def _keep(tokens: Any, file: Path) -> None:
    """Some models give one tensor, and others one for each picture."""
    named = {"all": tokens} if isinstance(tokens, Tensor) else {str(at): each for at, each in enumerate(tokens)}
    with replacing(file) as scratch:
        save_weights(named, scratch)
