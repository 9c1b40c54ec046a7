"""Pretrained networks that turn pictures into vectors: timm's, SigLIP, X-CLIP and DETR."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from vcap_lib.base.device import best_device, mixed_precision
from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.hub import (
    ModelSource,
    hub_commit,
    load_network,
    load_pretrained,
    loading,
    model_folder,
    model_source,
)
from vcap_lib.base.int8 import infer_in_int8
from vcap_lib.base.kernels import infer_through_onednn
from vcap_lib.base.progress import progress
from vcap_lib.features.streams import Precision

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TIMM = "timm/"
_UNTRAINED = "untrained/"
_FIXED = "fixed"  # the source of weights that their name alone settles


class Backbone:
    """Pictures are squashed to a square, so nothing at the sides is cut off."""

    window = 1  # frames that make one vector
    batch_size = 16
    precision: Precision = "auto"

    def __init__(self, network: nn.Module, side: int, mean: Sequence[float], deviation: Sequence[float]) -> None:
        self.device = best_device()
        self.network: Any = network.eval().to(self.device)
        infer_through_onednn(self.network)
        self.side = side
        self._mean = 255 * torch.tensor(mean, device=self.device)
        self._deviation = 255 * torch.tensor(deviation, device=self.device)
        if self.device.type == "cuda":
            self.batch_size *= 8

    def set_precision(self, precision: Precision) -> None:
        """Embed pictures in this precision from now on."""
        self.precision = precision
        if precision == "int8":
            self.device = torch.device("cpu")
            self.batch_size = type(self).batch_size
            self._mean, self._deviation = self._mean.cpu(), self._deviation.cpu()
            if not infer_in_int8(getattr(self.network.cpu(), "vision_model", self.network).modules()):
                raise InputError("the precision int8 is for linear layers, and this backbone has only convolutions")

    def resize(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize((self.side, self.side), Image.Resampling.BICUBIC))

    def normalise(self, pictures: np.ndarray) -> Tensor:
        """Bytes (frames, side, side, 3) to floats (frames, 3, side, side)."""
        return (torch.from_numpy(pictures).to(self.device) - self._mean).div_(self._deviation).permute(0, 3, 1, 2)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixels)

    @torch.inference_mode()
    def embed(self, pictures: np.ndarray) -> np.ndarray:
        halves = torch.autocast(self.device.type, torch.bfloat16) if self.precision == "bfloat16" else None
        with halves or mixed_precision(self.device):
            return self.forward(self.normalise(pictures)).float().cpu().numpy()

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        raise InputError("captions without images can only be searched through a SigLIP backbone")


class Siglip(Backbone):
    def __init__(self, network: Any, name: str, source: ModelSource) -> None:
        super().__init__(network, network.config.vision_config.image_size, (0.5,) * 3, (0.5,) * 3)
        self._name = name
        self._source = source

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network.vision_model(pixel_values=pixels).pooler_output

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        from transformers import AutoTokenizer

        with loading(f"the tokenizer of '{self._name}'", self._source):
            tokenizer = load_pretrained(AutoTokenizer, self._name, self._source)
        length = self.network.config.text_config.max_position_embeddings
        vectors = []
        for start in progress(range(0, len(texts), self.batch_size), "embedding captions"):
            batch = list(texts[start : start + self.batch_size])
            # SigLIP reads a sentence off its last position, so the padding cannot be left out.
            tokens = tokenizer(batch, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
            with mixed_precision(self.device):
                vectors.append(self.network.text_model(tokens["input_ids"].to(self.device)).pooler_output.float().cpu())
        return torch.cat(vectors).numpy()


class Xclip(Backbone):
    def __init__(self, network: Any) -> None:
        super().__init__(network, network.config.vision_config.image_size, *_IMAGENET)
        self.window = network.config.vision_config.num_frames

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network.get_video_features(pixels.unflatten(0, (-1, self.window))).pooler_output


class Detr(Backbone):
    batch_size = 2

    def forward(self, pixels: Tensor) -> Tensor:
        return bag_of_objects(self.network(pixel_values=pixels).logits)


def bag_of_objects(logits: Tensor, top: int = 16) -> Tensor:
    """Sum the scores of the `top` detections by label. `logits` is (frames, queries, labels + "no object")."""
    scores, labels = logits.float().softmax(-1)[..., :-1].max(-1)
    scores, best = scores.topk(min(top, scores.shape[1]))
    return scores.new_zeros(len(logits), logits.shape[-1] - 1).scatter_add(1, labels.gather(1, best), scores)


def backbone_source(name: str) -> ModelSource:
    """The folder or the hub commit of a backbone's weights, without loading them. None if the name has neither."""
    if name.startswith(_UNTRAINED):
        return _FIXED
    if not name.startswith(_TIMM):
        return model_source(name)
    if name.startswith(f"{_TIMM}local-dir:"):
        return model_folder(name.partition(":")[2])
    repository, _, revision = _timm_repository(name.removeprefix(_TIMM)).partition("@")
    return hub_commit(repository, revision) if repository else _FIXED


def _timm_repository(name: str) -> str:
    """Where on the hub a timm network's weights are, as `OWNER/NAME[@REVISION]`. Empty if timm knows of none there."""
    import timm

    if name.startswith(("hf-hub:", "hf_hub:")):
        return name.partition(":")[2]
    with suppress(RuntimeError):  # an unknown tag, which loading reports
        return getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None) or ""
    return ""


def load_backbone(name: str, side: int | None = None, precision: Precision = "auto") -> Backbone:
    """`timm/NAME`, `untrained/NAME` for a timm network with random weights, or a transformers model."""
    if precision not in (known := get_args(Precision.__value__)):
        raise unknown("precision", precision, known)
    source = backbone_source(name)
    files = sorted(source.iterdir()) if isinstance(source, Path) else []
    changed = tuple((file, file.stat().st_size, file.stat().st_ctime_ns) for file in files if file.is_file())
    return _load(name, side, precision, source, changed)


def forget_backbone() -> None:
    """Free the backbone that `load_backbone` loaded last, and keeps for its next call."""
    _load.cache_clear()


@lru_cache(maxsize=1)
def _load(name: str, side: int | None, precision: Precision, source: ModelSource, changed: object) -> Backbone:
    """`changed` only keeps the memo from serving a folder's earlier weights."""
    load = _load_timm if name.startswith((_TIMM, _UNTRAINED)) else _load_transformer
    with loading(f"the backbone '{name}'", source):
        backbone = load(name, side, source)
    backbone.set_precision(precision)
    return backbone


def _load_timm(name: str, side: int | None, source: ModelSource) -> Backbone:
    import timm

    pretrained = name.startswith(_TIMM)
    name = name.partition("/")[2]
    overlay = {}
    if isinstance(source, str) and source != _FIXED:
        pinned = f"{_timm_repository(name).partition('@')[0]}@{source}"
        overlay["hf_hub_id"] = pinned
        if ":" in name:
            name = f"hf-hub:{pinned}"
    with torch.random.fork_rng(devices=[]):
        if pretrained:  # timm checks that no weight is missing only where the network keeps its classifier
            timm.create_model(name, True, pretrained_cfg_overlay=overlay)
        torch.manual_seed(0)  # untrained weights must be the same for the videos and for the bank
        network: Any = timm.create_model(name, pretrained, pretrained_cfg_overlay=overlay, num_classes=0)
    config = network.pretrained_cfg
    network = network.to(memory_format=torch.channels_last)
    return Backbone(network, side or config["input_size"][-1], config["mean"], config["std"])


def _load_transformer(name: str, side: int | None, source: ModelSource) -> Backbone:
    import transformers

    kind = load_pretrained(transformers.AutoConfig, name, source).model_type
    if kind == "detr":
        return Detr(load_network(transformers.AutoModelForObjectDetection, name, source), side or 800, *_IMAGENET)
    if kind not in ("siglip", "xclip"):
        raise InputError(f"the backbone '{name}' is a {kind} model; vcap reads timm, SigLIP, X-CLIP and DETR models")
    if side is not None:
        raise InputError(f"the backbone '{name}' has a fixed picture size, so `size` cannot be set")
    network = load_network(transformers.AutoModel, name, source)
    return Siglip(network, name, source) if kind == "siglip" else Xclip(network)
