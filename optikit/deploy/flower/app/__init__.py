"""The Flower app that trains a study's recommended configuration, as plan.json states it."""
