"""The shape of a model. Steps that only need its graph read this without torch."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from misrank.core.formats import Format
from misrank.core.graph import Graph

FORMAT = Format("architecture", 3)
PACKED_PARAMETERS = 3e8  # a larger model's weights are not held twice for speed

Activation = Literal["gelu", "gelu_tanh", "relu", "silu"]
Bos = Literal["auto", "none"]  # whether prompts start with it
NormKind = Literal["layer", "rms", "none"]


@dataclass(frozen=True)
class Architecture:
    n_layers: int
    n_heads: int
    d_model: int
    d_head: int
    d_mlp: int  # 0 in an attention-only model
    d_vocab: int
    d_vocab_out: int
    n_ctx: int
    activation: Activation = "gelu"
    gated_mlp: bool = False
    norm: NormKind = "layer"
    eps: float = 1e-5
    causal: bool = True
    parallel: bool = False
    rotary_dim: int = 0  # 0 where positions are learned
    rotary_base: float = 10_000.0
    bos_token_id: int | None = None
    lacks_bos: bool = False  # whether the tokenizer has none, so that another token stands in
    qk_norm: bool = False  # on each head's queries and keys, before they are rotated
    post_norm: bool = False  # on the sum of a layer's heads, and on an MLP's output
    embed_scale: float = 1.0
    score_scale: float = 0.0  # 0 for 1/√d_head
    score_scale_by_layer: bool = False  # whether layer l divides that by l + 1
    score_cap: float = 0.0  # c in c·tanh(x/c), or 0 for none
    logit_cap: float = 0.0
    window: int = 0  # how many keys a query sees, with its own, in the `windowed` layers
    windowed: tuple[int, ...] = ()
    local_rotary_base: float = 0.0  # of those layers, if they have their own
    chat_template: str = field(default="", repr=False)  # its tokenizer's, in Jinja
    special_tokens: tuple[tuple[str, str], ...] = ()  # that it can name, such as `eos_token`

    def __post_init__(self) -> None:
        object.__setattr__(self, "windowed", tuple(self.windowed))  # JSON gives lists
        object.__setattr__(self, "special_tokens", tuple(map(tuple, self.special_tokens)))

    def starting(self, bos: Bos) -> Self:
        return replace(self, bos_token_id=None) if bos == "none" else self

    @property
    def in_layers(self) -> int:
        """The parameters that every token meets."""
        width = 4 * self.n_heads * self.d_head + (2 + self.gated_mlp) * self.d_mlp
        return self.n_layers * self.d_model * width

    @property
    def parameters(self) -> int:
        """With one embedding, and with keys and values for every head."""
        return self.in_layers + self.d_vocab * self.d_model

    @cached_property
    def graph(self) -> Graph:
        has_mlps = self.d_mlp > 0
        return Graph(self.n_layers, self.n_heads, has_mlps, self.parallel and has_mlps)

    @property
    def cached_per_token(self) -> int:
        """How many numbers the cache of an intact run holds for one token."""
        vectors = self.graph.n_points + self.n_layers * self.graph.has_mlps
        return vectors * self.d_model + self.n_layers * self.n_heads * self.d_head

    def write(self, path: Path) -> None:
        FORMAT.write_json(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        fields = FORMAT.read_json(path)
        if "bos_is_eos" in fields:  # its name in version 2
            fields["lacks_bos"] = fields.pop("bos_is_eos")
        return cls(**fields)
