"""A new kind of captioner: it learns the commonest words of the training captions, and says them of every event."""

from collections import Counter

import torch

from vcap_lib import Captioner


class Commonest(Captioner):
    needs = frozenset({"training"})

    class Settings(Captioner.Settings):
        """The study's `options`."""

        words: int = 1

    def fit(self, events, training):
        texts = [events.texts[number][0] for video in events.split("train").values() for number in video]
        counts = Counter(word for text in texts for word in text.lower().split())
        self.text = " ".join(word for word, _ in counts.most_common(self.settings.words))
        return []  # or a row of figures for each epoch

    def save(self):
        return {"text": torch.tensor(list(self.text.encode()))}

    def load(self, weights, sizes):
        self.text = bytes(weights["text"].tolist()).decode()

    def write(self, events, numbers, earlier, search):
        return [[self.text] for _ in numbers]
