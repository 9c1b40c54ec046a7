"""The captioner `retrieval`, which learns nothing: it offers the retrieved captions as they are."""

from collections.abc import Iterator, Sequence

from vcap_lib.captioners.base import Captioner
from vcap_lib.decoding.searches import Search
from vcap_lib.event_set import EventSet


class RetrievalCaptioner(Captioner):
    needs = frozenset({"retrieved"})

    def write(
        self, events: EventSet, numbers: Sequence[int], earlier: Sequence[Sequence[str]], search: Search
    ) -> Iterator[list[str]]:
        """Every caption of the nearest bank entries, those of the nearest first. Greedy search takes the first."""
        for number in numbers:
            captions = list(events.neighbours.pool(number))
            yield captions if search.name == "sample" else captions[:1]
