"""Three ways to run clients' local steps, with one result. Each is imported when it is chosen."""
