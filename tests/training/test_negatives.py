import random
from dataclasses import replace

import pytest
import tiny
import torch

from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.text.vocabulary import UNKNOWN, Vocabulary
from vcap_lib.training import discriminating
from vcap_lib.training.discriminating import TRUE, Negatives


@pytest.mark.parametrize("kind", DISCRIMINATORS)
def test_the_unknown_token_gives_no_true_sentence_away(kind):
    data = tiny.examples(24)
    data.vocabulary = Vocabulary([word for word in data.vocabulary.words if word not in ("old", "hill")])
    generated = dict.fromkeys(range(len(data.video_of)), (5,))
    negatives = Negatives(data, "train", generated, 0.5, 0, random.Random(0))
    events = [(event, video) for video in data.split("train").values() for event in video]
    groups = [group for each in events if (group := getattr(negatives, kind)(*each))]
    assert 5 < len(groups) < len(events) and all(group[0].kind == TRUE for group in groups)
    assert all(trial.words and UNKNOWN not in trial.words for group in groups for trial in group)


def test_the_visual_epoch_is_chosen_on_negatives_of_the_same_label(monkeypatch):
    data = tiny.examples(48)
    data.video_of = [replace(video, label=str(int(video.id[1:]) % 3)) for video in data.video_of]
    generated = {event: (1000 + event,) for event in range(len(data.video_of))}
    monkeypatch.setattr(discriminating, "held_out_figures", lambda model, groups, examples: groups)
    groups = discriminating.discriminator_task("visual", torch.nn.Identity(), data, [generated], 4, 0.5).validate()
    labels = [(data.video_of[false.event].label, data.video_of[false.words[0] - 1000].label) for *_, false in groups]
    assert len(labels) > 12 and all(own == other for own, other in labels)
