"""A small network of the kind that a user brings."""

import torch
from torch import nn

NO_HIDDEN = {"hidden": None}


class Net(nn.Module):
    def __init__(self, obs_shape, actions, d, width=8, dropout=0.0):
        super().__init__()
        self.shape = actions, d
        layers = nn.LazyLinear(width), nn.BatchNorm1d(width), nn.Tanh(), nn.Dropout(dropout)
        self.layers = nn.Sequential(*layers, nn.Linear(width, actions * d))

    def forward(self, obs, z):
        return self.layers(torch.cat([obs, z], dim=1)).unflatten(1, self.shape)
