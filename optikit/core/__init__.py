"""What every package stands on: errors, randomness, checked values, evaluations and their ranking."""
