"""Models, the trainers that run clients' steps, and the protocols that combine their results."""
