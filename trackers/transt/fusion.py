"""TransT's feature fusion. Tokens are (batch, count, width); z is the template and x the search crop."""

from torch import Tensor, nn
from torch.nn import functional

from evaltrack.trackers.transt.architecture import STRIDE, Architecture
from evaltrack.trackers.transt.grid import as_maps, as_tokens, position_encoding


class Attention(nn.Module):
    """Multi-head attention with its residual sum and norm. Positions enter the queries and keys only."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, self.heads = architecture.width, architecture.heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.dropout = nn.Dropout(architecture.dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, positions: Tensor, source: Tensor, source_positions: Tensor) -> Tensor:
        projected = self.query(tokens + positions), self.key(source + source_positions), self.value(source)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projected)
        if self.training and query.is_cpu:  # there, the fused kernel's backward pass takes several times as long
            read = self.dropout((query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1)) @ value
        else:
            read = functional.scaled_dot_product_attention(query, key, value, dropout_p=self.dropout.p * self.training)
        return self.norm(tokens + self.dropout(self.out(read.transpose(1, 2).flatten(2))))


class FeedForward(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.expand = nn.Linear(architecture.width, architecture.feed_forward)
        self.reduce = nn.Linear(architecture.feed_forward, architecture.width)
        self.dropout = nn.Dropout(architecture.dropout)
        self.norm = nn.LayerNorm(architecture.width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.dropout(self.reduce(self.dropout(self.expand(tokens).relu()))))


class LocalMixing(nn.Module):
    """A residual 3×3 convolution over the tokens, which finds an object's edges far sooner than attention learns to."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.dilation = dilation
        self.kernel = nn.Linear(9 * width, width)  # held as a matrix, which is what Muon optimises
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        kernel = self.kernel.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        mixed = functional.conv2d(as_maps(tokens), kernel, self.kernel.bias, 1, self.dilation, self.dilation)
        return tokens + self.out(as_tokens(mixed.relu()))


def _local_mixing(architecture: Architecture, *dilations: int) -> nn.Sequential:
    return nn.Sequential(*(LocalMixing(architecture.width, each) for each in dilations if architecture.local_mixing))


class FusionLayer(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.self_z, self.self_x, self.cross_z, self.cross_x = (Attention(architecture) for _ in range(4))
        self.feed_z, self.feed_x = FeedForward(architecture), FeedForward(architecture)
        self.mix_x = _local_mixing(architecture, 1)

    def forward(self, z: Tensor, x: Tensor, at_z: Tensor, at_x: Tensor, steer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Also returns the search branch's cross-attention query, in which `steer` takes the place of `at_x`."""
        z, x = self.self_z(z, at_z, z, at_z), self.self_x(x, at_x, x, at_x)
        query = x + steer
        z, x = self.cross_z(z, at_z, x, at_x), self.cross_x(x, steer, z, at_z)
        return self.feed_z(z), self.feed_x(self.mix_x(x)), query


class Decoder(nn.Module):
    """The final cross-feature augment."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.cross = Attention(architecture)
        self.feed = FeedForward(architecture)
        self.mix = _local_mixing(architecture, 2, 1)
        self.norm = nn.LayerNorm(architecture.width)

    def forward(self, z: Tensor, x: Tensor, at_z: Tensor, at_x: Tensor) -> Tensor:
        return self.norm(self.mix(self.feed(self.cross(x, at_x, z, at_z))))


class Fusion(nn.Module):
    at_z: Tensor
    at_x: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.layers = nn.ModuleList(FusionLayer(architecture) for _ in range(architecture.fusion_layers))
        self.decoder = Decoder(architecture)
        for name, size in ("at_z", architecture.template_size), ("at_x", architecture.search_size):
            positions = position_encoding(size // STRIDE, architecture.width, architecture.centred_positions)
            self.register_buffer(name, positions, persistent=False)

    def forward(self, z: Tensor, x: Tensor, modulation: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The fused search tokens and the last layer's search query. `modulation` is InT's nudge to that query."""
        steer = self.at_x if modulation is None else self.at_x + modulation
        for layer in self.layers:
            z, x, query = layer(z, x, self.at_z, self.at_x, steer)
        return self.decoder(z, x, self.at_z, self.at_x), query
