"""Running searches: budgets, workers, storage and resumption."""
