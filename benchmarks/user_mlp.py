"""A model as a user would write it, for the batched trainer's benchmark."""

import math

import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self, input_shape, outputs, hidden_size):
        super().__init__()
        self.first = nn.Linear(math.prod(input_shape), hidden_size)
        self.second = nn.Linear(hidden_size, hidden_size)
        self.head = nn.Linear(hidden_size, outputs)

    def forward(self, inputs):
        hidden = torch.relu(self.first(inputs.flatten(1)))
        return self.head(torch.relu(self.second(hidden)))
