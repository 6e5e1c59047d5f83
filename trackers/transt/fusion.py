"""TransT's feature fusion. Tokens are (batch, count, width); z is the template and x the search crop."""

from collections.abc import Callable
from typing import cast

from torch import Tensor, nn
from torch.nn import functional

from evaltrack.trackers.transt.architecture import STRIDE, Architecture
from evaltrack.trackers.transt.grid import as_maps, as_tokens, position_encoding
from evaltrack.trackers.transt.kernels import rectified


class Attention(nn.Module):
    """Multi-head attention with its residual sum and norm. Positions enter the queries and keys only."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, self.heads = architecture.width, architecture.heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.attend: Callable[..., Tensor] = functional.scaled_dot_product_attention
        self.dropout = nn.Dropout(architecture.dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, positions: Tensor, source: Tensor, source_positions: Tensor) -> Tensor:
        placed = tokens + positions
        placed_source = placed if source is tokens else source + source_positions
        projected = self.query(placed), self.key(placed_source), self.value(source)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projected)
        if self.training and query.is_cpu:  # there, the fused kernel's backward pass takes several times as long
            read = self.dropout((query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1)) @ value
        else:
            read = self.attend(query, key, value, dropout_p=self.dropout.p * self.training)
        return self.norm(tokens + self.dropout(self.out(read.transpose(1, 2).flatten(2))))


class FeedForward(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.expand = nn.Linear(architecture.width, architecture.feed_forward)
        self.reduce = nn.Linear(architecture.feed_forward, architecture.width)
        self.pair: nn.Module | None = None  # a stand-in for both
        self.dropout = nn.Dropout(architecture.dropout)
        self.norm = nn.LayerNorm(architecture.width)

    def forward(self, tokens: Tensor) -> Tensor:
        change = self.pair(tokens) if self.pair else self.reduce(self.dropout(rectified(self.expand, tokens)))
        return self.norm(tokens + self.dropout(change))


class MatrixConvolution(nn.Linear):
    """A 3×3 convolution whose weight is held as a matrix, which is what Muon optimises."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__(9 * width, width)
        self.dilation = dilation

    @property
    def kernel(self) -> Tensor:
        return self.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)

    def forward(self, maps: Tensor) -> Tensor:
        return functional.conv2d(maps, self.kernel, self.bias, 1, self.dilation, self.dilation)


class LocalMixing(nn.Module):
    """A residual 3×3 convolution over the tokens, which finds an object's edges far sooner than attention learns to."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.kernel = MatrixConvolution(width, dilation)
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.out(as_tokens(self.kernel(as_maps(tokens)).relu()))


def _local_mixing(architecture: Architecture, *dilations: int) -> nn.Sequential:
    return nn.Sequential(*(LocalMixing(architecture.width, each) for each in dilations if architecture.local_mixing))


class FusionLayer(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.self_z, self.self_x, self.cross_z, self.cross_x = (Attention(architecture) for _ in range(4))
        self.feed_z, self.feed_x = FeedForward(architecture), FeedForward(architecture)
        self.mix_x = _local_mixing(architecture, 1)

    def forward(self, z: Tensor, x: Tensor, at_z: Tensor, at_x: Tensor, steer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Also returns the search branch's cross-attention query, in which `steer` takes the place of `at_x`.

        z comes after `self_z`, whose first result is the same in every frame.
        """
        x = self.self_x(x, at_x, x, at_x)
        query = x + steer
        z, x = self.cross_z(z, at_z, x, at_x), self.cross_x(x, steer, z, at_z)
        return self.feed_z(z), self.feed_x(self.mix_x(x)), query

    def deferred(
        self, z: Tensor, x: Tensor, at_z: Tensor, at_x: Tensor, steer: Tensor
    ) -> tuple[Tensor, Callable[[Tensor], Tensor], Tensor]:
        """As `forward`, but x comes as a function of the indices of the tokens wanted. Not for local mixing."""
        x = self.self_x(x, at_x, x, at_x)

        def finish(wanted: Tensor) -> Tensor:
            return self.feed_x(self.cross_x(x[:, wanted], steer[..., wanted, :], z, at_z))

        return self.feed_z(self.cross_z(z, at_z, x, at_x)), finish, x + steer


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

    def begin(self, z: Tensor, layer: int = 0) -> Tensor:
        """The template's self-attention. `forward` takes a template that has had the first."""
        return cast(FusionLayer, self.layers[layer]).self_z(z, self.at_z, z, self.at_z)

    def forward(self, z: Tensor, x: Tensor, modulation: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The fused search tokens and the last layer's search query. `modulation` is InT's nudge to that query."""
        steer = self.at_x if modulation is None else self.at_x + modulation
        for number, layer in enumerate(self.layers):
            z, x, query = layer(self.begin(z, number) if number else z, x, self.at_z, self.at_x, steer)
        return self.decoder(z, x, self.at_z, self.at_x), query

    def deferred(self, z: Tensor, x: Tensor, modulation: Tensor | None) -> tuple[Callable[[Tensor], Tensor], Tensor]:
        """As `forward`, but the fused tokens come as a function of their indices."""
        steer = self.at_x if modulation is None else self.at_x + modulation
        *layers, last = self.layers
        for following, layer in enumerate(layers, 1):
            z, x, _ = layer(z, x, self.at_z, self.at_x, steer)
            z = self.begin(z, following)
        z, finish, query = cast(FusionLayer, last).deferred(z, x, self.at_z, self.at_x, steer)
        return lambda wanted: self.decoder(z, finish(wanted), self.at_z, self.at_x[wanted]), query
