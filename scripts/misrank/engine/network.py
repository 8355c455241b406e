"""A model's weights, bound to the functions that use them."""

from weakref import WeakKeyDictionary

from torch import Tensor
from torch.nn import functional

from misrank.engine.attention import Attention, capped
from misrank.engine.layers import Mlp, Norm, Weights
from misrank.engine.linear import Linear, full_precision
from misrank.models.architecture import PACKED_PARAMETERS, Architecture
from misrank.models.model import Model


class Network:
    def __init__(self, a: Architecture, weights: Weights, pack: bool) -> None:
        layers = range(a.n_layers)
        self.architecture = a
        self.attention = [Attention(a, weights, layer, pack) for layer in layers]
        self.mlps = [Mlp(a, weights, layer, pack) for layer in layers if a.d_mlp]
        self._embed, self._positions = weights["embed"], weights.get("positions")
        self._final_norm = Norm(a, weights, "final_norm")
        unembed = weights.get("unembed.weight", self._embed)
        self._unembed = Linear(unembed.T, weights["unembed.bias"], pack)

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """The source `input`."""
        x, scale = functional.embedding(tokens, self._embed), self.architecture.embed_scale
        x = x if scale == 1 else x * scale
        return x if self._positions is None else x + self._positions[positions]

    def logits(self, x: Tensor) -> Tensor:
        """From the input of the receiver `logits`, [..., d], to [..., vocab]."""
        with full_precision():
            logits = self._unembed(self._final_norm(x.flatten(0, -2)))
        return capped(logits, self.architecture.logit_cap).unflatten(0, x.shape[:-1])


_networks: WeakKeyDictionary[Model, Network] = WeakKeyDictionary()


def network_of(model: Model) -> Network:
    """One network a model, so that its weights are packed only once."""
    if model not in _networks:
        a = model.architecture
        _networks[model] = Network(a, model.weights, a.parameters <= PACKED_PARAMETERS)
    return _networks[model]
