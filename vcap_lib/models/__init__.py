"""Word-by-word networks, fusions and discriminators: tensors in, tensors out."""

from vcap_lib.models.fusions import Fusion
from vcap_lib.models.inputs import EMPTY, NOUN, VERB, Inputs
from vcap_lib.models.layers import StreamProjection
from vcap_lib.models.network import Network
from vcap_lib.models.settings import NetworkSettings

__all__ = ["EMPTY", "NOUN", "VERB", "Fusion", "Inputs", "Network", "NetworkSettings", "StreamProjection"]
