"""What every captioner is: it says what it needs, fits, proposes candidates, saves and loads."""

import pkgutil
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from vcap_lib import captioners
from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import PartName, look_up, short_name
from vcap_lib.base.settings import Settings, validated
from vcap_lib.data.model import CAPTION
from vcap_lib.decoding.searches import Candidates, Search
from vcap_lib.event_set import EventSet
from vcap_lib.models.inputs import Words
from vcap_lib.models.network import Network
from vcap_lib.models.settings import NetworkSettings, TrainingSettings
from vcap_lib.text.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from vcap_lib.models.discriminators import Discriminator
    from vcap_lib.training.captioning import ObjectiveSettings
    from vcap_lib.training.loop import History, Task
    from vcap_lib.training.losses import Loss

type Weights = dict[str, Tensor]
type Need = Literal["pictures", "features", "retrieved", "speech", "borrowed", "phrases", "vectors", "training", "loss"]
"""What a captioner reads of an event; whether it is fitted to the training split; and whether under a study's loss.

"borrowed" is "retrieved" or "speech", as the study's `borrow_from` says. "phrases" come from the same text.
"vectors" are the study's word vectors.
"""

NETWORKS = {"generator": "Generator", "s2vt": "S2VT", "transformer": "Transformer"}  # by their files in `models`


@dataclass(frozen=True)
class Sizes:
    """What a network's shapes depend on."""

    stream_widths: Mapping[str, int]
    vocabulary: int
    max_words: int

    @classmethod
    def of(cls, events: EventSet) -> "Sizes":
        return cls(events.stream_widths, len(events.vocabulary), events.max_words)


@dataclass(frozen=True)
class Training:
    """What `fit` is given. `run` is the training loop. The rest is there for a captioner that needs "loss"."""

    run: Callable[[nn.Module, "Task", TrainingSettings], "History"]
    protocol: str = "sentence"
    loss: "Loss | None" = None
    objective: "ObjectiveSettings | None" = None
    start: Weights | None = None  # of the variant that `init_from` names
    discriminators: Mapping[str, tuple["Discriminator", EventSet]] = field(default_factory=dict)  # of the reward


class Captioner:
    """A subclass that works on text sets `needs` and writes `write`. One that learns adds `fit`, `save` and `load`."""

    Settings: ClassVar[type[Settings]] = Settings
    needs: frozenset[Need] = frozenset()
    may_ask_for: ClassVar[frozenset[Need]] = frozenset()  # what is made only if it is asked for
    default_selector: ClassVar[str] = "greedy"
    caveat: ClassVar[str] = ""  # what has to be said beside its scores
    outputs: Path | None = None  # a folder of the cache, in which it may keep what it has computed

    # How events are cut up for it, and for the discriminators that learn against it.
    event_settings = NetworkSettings()

    def __init__(self, name: PartName, options: Mapping[str, Any], seed: int = 0) -> None:
        self.name = name
        self.seed = seed
        self.settings: Any = self.read_options(options)

    def __str__(self) -> str:
        return short_name(self.name)

    def read_options(self, options: Mapping[str, Any]) -> Any:
        return validated(TypeAdapter(self.Settings), dict(options), f"the options of {short_name(self.name)}")

    def needs_with(self, borrow_from: str) -> frozenset[Need]:
        """`needs`, and what "borrowed" stands for."""
        source: Need = "speech" if borrow_from == "speech" else "retrieved"
        return self.needs | {source} if "borrowed" in self.needs else self.needs

    def adjusted(self, changes: Mapping[str, Any]) -> "Captioner":
        """The captioner with settings that a user changes in a saved model."""
        raise InputError(f"only a pretrained model takes the setting '{min(changes)}'")

    # For the cache and for saved models

    def options(self) -> dict[str, Any]:
        """All its settings, with the defaults filled in. They make the same captioner again."""
        return dict(self.settings)

    def writing_key(self) -> dict[str, Any]:
        """What its sentences depend on. A `Path` stands for its content."""
        return self.options()

    def fitting_key(self) -> dict[str, Any]:
        """What `fit` depends on."""
        return self.writing_key()

    def outputs_key(self) -> dict[str, Any] | None:
        """What the files in `outputs` depend on, if other variants can share them."""
        return None

    def modules(self) -> list[str]:
        """The code that it runs, with whatever that imports."""
        return [each.__module__ for each in type(self).__mro__]

    def asked_for(self) -> set[Need]:
        """Those of `may_ask_for` that it has used so far."""
        return set()

    # Learning

    def shapes(self, sizes: Sizes) -> dict[str, torch.Size]:
        """Of the parameters that it would train at these sizes."""
        return {}

    def fit(self, events: EventSet, training: Training) -> "History":
        return []

    def at_chance(self, events: EventSet, kept_epoch: Mapping[str, float]) -> str | None:
        """Why it is no better than guessing after `fit`, if it is not."""
        return None

    def save(self) -> Weights:
        return {}

    def load(self, weights: Weights, sizes: Callable[[], Sizes]) -> None:
        """Take what `save` gave. Asking for `sizes` extracts the features."""

    # Writing

    def write(
        self, events: EventSet, numbers: Sequence[int], earlier: Sequence[Sequence[str]], search: Search
    ) -> Iterable[Sequence[str]]:
        """Each event's sentences, after the `earlier` ones of its video. One that comes twice was drawn twice."""
        raise InputError(f"the captioner {self} lacks the method 'write'")

    def as_sentences(self, answer: Any, video: str) -> list[str]:
        """What was written about an event of this video, which may be one sentence or several."""
        is_list = isinstance(answer, Iterable) and not isinstance(answer, str | Mapping | set)
        sentences = list(answer) if is_list else [answer]
        where = f"{self}, for the video '{video}'"
        if not sentences or not all(isinstance(each, str) for each in sentences):
            raise InputError(f"{where}: expected a list of one or more sentences, not {answer!r:.80}")
        return [validated(CAPTION, " ".join(each.split()), where) for each in sentences]

    def log_probabilities(self, events: EventSet, number: int, sentences: Sequence[str]) -> list[float]:
        return [0.0] * len(sentences)

    def usage(self) -> str | None:
        """A line on the requests that it has made to a server, if any."""
        return None

    def videos_at_once(self, search: Search) -> int:
        return 64

    def propose(
        self,
        events: EventSet,
        numbers: Sequence[int],
        earlier: Sequence[Sequence[str]],
        extra: Sequence[Sequence[Words]],
        context: Tensor | None,
        search: Search,
    ) -> Candidates:
        """The distinct sentences of each event, and its `extra` ones.

        `context` is the `hidden` of the candidates that won at the videos' previous events.
        """
        sentences: list[str] = []
        rows: list[int] = []
        drawn: list[int] = []
        totals: list[float] = []
        answers = self.write(events, numbers, earlier, search)
        for row, (number, answer) in enumerate(zip(numbers, answers, strict=True)):
            written = self.as_sentences(answer, events.video_of[number].id)
            counts = Counter(written)
            distinct = list(dict.fromkeys([*written, *map(events.vocabulary.decode, extra[row])]))
            sentences += distinct
            rows += [row] * len(distinct)
            drawn += [counts[each] for each in distinct]
            # A lone candidate wins whatever its probability.
            totals += self.log_probabilities(events, number, distinct) if len(distinct) > 1 else [0.0]
        words = [tuple(events.vocabulary.encode(each)[: events.max_words]) or (UNKNOWN,) for each in sentences]
        event, count, total = (torch.tensor(each, device=events.device) for each in (rows, drawn, totals))
        return Candidates(words, event, count, total, sentences=sentences)


def seed_everything(key: str) -> None:
    """So code that samples repeats with its seed, in whatever order the events come."""
    random.seed(key)
    np.random.seed(random.getrandbits(32))
    torch.manual_seed(random.getrandbits(63))


def make_captioner(name: PartName, options: Mapping[str, Any], seed: int = 0) -> Captioner:
    """From a built-in name, or a user's function, network or captioner.

    The kinds are imported by name, so that an edit to one is no edit to the others.
    """
    files = [each.name for each in pkgutil.iter_modules(captioners.__path__)]
    kinds = [each for each in files if each not in ("base", "function", "network", "served")]
    if name in NETWORKS:
        part = getattr(import_module(f"vcap_lib.models.{name}"), NETWORKS[str(name)])
    elif name == "vlm" and options.get("endpoint"):
        part = _kind("served")
    elif name in kinds:
        part = _kind(str(name))
    else:
        part = look_up("captioner", name, dict.fromkeys([*NETWORKS, *kinds]))

    if isinstance(part, type) and issubclass(part, Captioner):
        return part(name, options, seed)
    if isinstance(part, type) and issubclass(part, Network):
        return _kind("network")(name, options, seed, part)
    if isinstance(part, type) or not callable(part):
        raise InputError(
            f"the captioner {short_name(name)} should be a function, or a subclass of Network or Captioner"
        )
    return _kind("function")(name, options, seed, part)


def _kind(file: str) -> Any:
    """The subclass of `Captioner` that a file of this package defines."""
    module = import_module(f"{__package__}.{file}")
    for member in vars(module).values():
        if isinstance(member, type) and issubclass(member, Captioner) and member.__module__ == module.__name__:
            return member
    raise InputError(f"{module.__file__}: defines no subclass of Captioner")
