"""A study's answer as a Flower app. Only `app` needs Flower, and only where it runs."""
