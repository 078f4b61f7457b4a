"""Real transformer shapes for a plan's sizes, with a batch and a number of steps for each run."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from budgetdoe.inputs import Array, number, whole

ASPECT = 80.0  # width over depth, in the middle of a range over which the loss hardly changes
SIZE_WEIGHT = 10.0  # missing the size by a tenth is as bad as missing the aspect by an e-fold
MAX_HEADS = 512
BATCH_FACTOR = 3.5  # tokens in a batch, over the square root of the tokens trained on: half a million at 20B


@dataclass(frozen=True)
class Transformer:
    """The kind of decoder whose real shapes a plan lists: rotary positions, no biases, two norms a layer and one more.

    Args:
        vocabulary: The number of tokens that it knows.
        context: The tokens in a sequence.
        head_size: The width of an attention head.
        mlp_ratio: How many times as wide as the model a feed-forward layer is, to the nearest `head_size`.
        gated: Whether a feed-forward layer has three matrices rather than two.
        tied: Whether input and output share one embedding.
        count_embeddings: Whether `params` includes the embeddings.

    Examples:
        >>> plan = bd.scaling.plan(1e21, 1e23, shapes=bd.scaling.Transformer(vocabulary=32000, gated=True))
        >>> list(plan.sheet.columns)
        ['params', 'tokens', 'flops', 'width', 'depth', 'heads', 'mlp_width', 'batch', 'steps', 'loss']
    """

    vocabulary: int = 50304
    context: int = 2048
    head_size: int = 64
    mlp_ratio: float = 4.0
    gated: bool = False
    tied: bool = True
    count_embeddings: bool = True

    def __post_init__(self) -> None:
        number(self.mlp_ratio, "mlp_ratio", at_least=1)
        for each in fields(self)[:3]:
            self.__dict__[each.name] = whole(getattr(self, each.name), each.name, at_least=1)

    def shapes(self, sizes: Array) -> pd.DataFrame:
        """The distinct shapes nearest to these sizes: `params`, `width`, `depth`, `heads` and `mlp_width`."""
        heads = np.arange(1, MAX_HEADS + 1)
        width = heads * self.head_size
        mlp_width = np.round(self.mlp_ratio * heads).astype(int) * self.head_size
        layer = width * (4 * width + (3 if self.gated else 2) * mlp_width + 2)
        rest = width * (1 + self.count_embeddings * (1 if self.tied else 2) * self.vocabulary)
        depth = np.maximum(np.round((sizes[:, None] - rest) / layer), 2)
        params = rest + depth * layer
        misses = (SIZE_WEIGHT * np.log(params / sizes[:, None])) ** 2 + np.log(width / depth / ASPECT) ** 2
        chosen = np.arange(len(sizes)), (best := misses.argmin(axis=1))
        table = {"params": params[chosen], "width": width[best], "depth": depth[chosen].astype(int)}
        return pd.DataFrame(table | {"heads": heads[best], "mlp_width": mlp_width[best]}).drop_duplicates()

    def schedule(self, runs: pd.DataFrame, *, by_size: bool) -> pd.DataFrame:
        """The runs with `steps`, a `batch` in sequences unless they have one, and the `tokens` that those come to.

        With `by_size`, all the runs of a size have the batch of the middle one, so that they can share a trunk.
        """
        if "batch" in runs:
            batch = runs["batch"].round().clip(lower=1)
        else:
            tokens = runs.groupby("params")["tokens"].transform("median") if by_size else runs["tokens"]
            batch = 2 ** np.log2(BATCH_FACTOR * np.sqrt(tokens) / self.context).round().clip(lower=0)
        steps = (runs["tokens"] / (batch * self.context) // 1).clip(lower=1)
        tokens = steps * batch * self.context
        flops = runs["flops"] * tokens / runs["tokens"]
        return runs.assign(tokens=tokens, flops=flops, batch=batch.astype(int), steps=steps.astype(int))
