"""What the networks make of their inputs, apart from the thesis's equations."""

from dataclasses import replace

import tiny
import torch
from torch import nn
from torch.testing import assert_close

from vcap_lib.models import StreamProjection
from vcap_lib.models.discriminators import PairDiscriminator
from vcap_lib.models.inputs import EARLIER_TOKENS, earlier_tokens
from vcap_lib.models.transformer import Block
from vcap_lib.text.vocabulary import END, PAD, START

DATA = tiny.examples()


def test_a_stream_is_centred_and_scaled_before_its_projection():
    projection = StreamProjection("seen", 2, 1, 0.0)
    weights = {"mean": [1.0, 2], "scale": 4.0, "linear.weight": [[1.0, 10]], "linear.bias": [0.5]}
    projection.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    assert projection(torch.tensor([5.0, 10])).item() == 1 + 10 * 2 + 0.5


def test_a_long_video_keeps_its_latest_tokens():
    long, short = earlier_tokens([[(4,) * EARLIER_TOKENS, (5, 6)], [(7,)]], None).tolist()
    assert long == [4] * (EARLIER_TOKENS - 4) + [END, 5, 6, END]
    assert short == [PAD] * (EARLIER_TOKENS - 2) + [7, END]


def test_a_block_is_torch_s_layer_with_normalisation_first():
    torch.manual_seed(0)
    block = Block(8, 2, 0.0)
    layer = nn.TransformerEncoderLayer(8, 2, 32, 0.0, "gelu", batch_first=True, norm_first=True)
    layer.self_attn.in_proj_weight = block.query_key_value.weight
    layer.self_attn.in_proj_bias = block.query_key_value.bias
    layer.self_attn.out_proj = block.projection
    layer.linear1, _, layer.linear2 = block.mlp
    tokens = torch.randn(3, 5, 8)
    visible = torch.ones(5, 5, dtype=torch.bool).tril()
    assert_close(block(tokens, None, visible[None])[0], layer(tokens, ~visible))


def first_hidden(model, inputs, position=0):
    state = model.encode(inputs) | {"position": torch.tensor([position])}
    return model.step(torch.tensor([START]), state)["hidden"]


def test_the_transformer_reads_its_phrases_and_a_word_s_place():
    model = tiny.captioner(DATA, "transformer")
    inputs = DATA.inputs([3])  # which has three phrases
    plain = first_hidden(model, inputs)
    other_phrases = replace(inputs, phrase_words=inputs.phrase_words.clamp(max=4))
    assert not torch.allclose(first_hidden(model, other_phrases), plain)
    assert not torch.allclose(first_hidden(model, inputs, position=1), plain)


def test_the_transformer_s_context_is_the_latest_nine_tokens():
    model = tiny.captioner(DATA, "transformer")

    def after(*words):
        return first_hidden(model, replace(DATA.inputs([0]), earlier=earlier_tokens([[words]], None)))

    plain = after(4, 4, 4, 4, 4, 4, 4, 4, 4)
    assert_close(after(5, 4, 4, 4, 4, 4, 4, 4, 4), plain)  # with the end token, that word is the tenth from last
    assert not torch.allclose(after(4, 5, 4, 4, 4, 4, 4, 4, 4), plain)


def test_the_interaction_head_sees_both_encodings_their_product_and_their_distance():
    torch.manual_seed(0)
    discriminator = PairDiscriminator(9, 3, 0.0, "interaction")
    other, sentence = discriminator.encoder([(4, 5), (6,)])
    features = torch.cat([other, sentence, other * sentence, (other - sentence).abs()])
    assert_close(discriminator([(6,)], [(4, 5)]), discriminator.score(features).sigmoid())
