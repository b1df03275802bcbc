"""The last linear layer of a classifier. Importing this module imports torch."""

import torch
from torch import Tensor, nn


class LogitLayer(nn.Linear):
    """A linear layer that is computed in 32 bits, whatever the victim's `precision`.

    bf16 has 8 significant bits. Logits rounded to it would tie an attack's candidates, and pass for robustness.
    """

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.to(self.weight.dtype))


def use_logit_layer(model: nn.Module, outputs: int) -> None:
    """Make a finished model's last linear layer with this many outputs a `LogitLayer`. Its weights stay in place."""
    heads = [module for module in model.modules() if type(module) is nn.Linear and module.out_features == outputs]
    if heads:
        heads[-1].__class__ = LogitLayer
