"""What is minimised: plain functions, the loss/time score, and the table that remembers trainings."""
