"""Models as users write them, for the trainers' benchmark."""

import math

import torch
from torch import nn
from torch.nn import functional


class MLP(nn.Module):
    def __init__(self, input_shape, outputs, hidden_size):
        super().__init__()
        self.first = nn.Linear(math.prod(input_shape), hidden_size)
        self.second = nn.Linear(hidden_size, hidden_size)
        self.head = nn.Linear(hidden_size, outputs)

    def forward(self, inputs):
        hidden = torch.relu(self.first(inputs.flatten(1)))
        return self.head(torch.relu(self.second(hidden)))


class LSTM(nn.Module):
    def __init__(self, input_shape, outputs, hidden_size, dropout):
        super().__init__()
        self.lstm = nn.LSTM(input_shape[1], hidden_size, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(hidden_size, outputs)

    def forward(self, inputs):
        states, _ = self.lstm(inputs)
        return self.head(self.dropout(states[:, -1]))


class CNN(nn.Module):
    def __init__(self, input_shape, outputs, hidden_size, size=3, pool=1):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv1d(input_shape[1], hidden_size, size, padding=size // 2),
            nn.BatchNorm1d(hidden_size),
            nn.ReLU(inplace=True),
            nn.MaxPool1d(pool) if pool > 1 else nn.Identity(),
            nn.Conv1d(hidden_size, hidden_size, size, padding=size // 2),
            nn.BatchNorm1d(hidden_size),
            nn.ReLU(inplace=True),
        )
        self.head = nn.Linear(hidden_size, outputs)

    def forward(self, inputs):
        features = functional.adaptive_avg_pool1d(self.features(inputs.permute(0, 2, 1)), 1)
        return self.head(features.view(inputs.size(0), -1))
