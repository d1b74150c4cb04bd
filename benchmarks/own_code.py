"""What users bring to the training benchmark."""

import torch

import cgpi_ray


class TorchMlp(torch.nn.Sequential):
    """The default MLP, in plain torch."""

    def __init__(self, obs_shape, actions, d):
        linear, relu = torch.nn.Linear, torch.nn.ReLU
        super().__init__(linear(obs_shape[0] + d, 128), relu(), linear(128, 256), relu(), linear(256, actions * d))

    def forward(self, obs, z):
        return super().forward(torch.cat([obs, z], dim=1)).view(len(z), -1, z.shape[1])


class TunedMlp(torch.nn.Module):
    """The same, built on the tuned module."""

    def __init__(self, obs_shape, actions, d):
        super().__init__()
        self.mlp = cgpi_ray.MLP(obs_shape[0] + d, (128, 256), actions * d)

    def forward(self, obs, z):
        return self.mlp(torch.cat([obs, z], dim=1)).view(len(z), -1, z.shape[1])


class TorchLoss(cgpi_ray.USFA):
    """The plain loop's own loss, so that both sides do the same arithmetic."""

    def loss(self, psi, target):
        return torch.nn.functional.mse_loss(psi, target)
