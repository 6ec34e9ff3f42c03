"""How good a model is: backtests, and the study that compares the table methods."""
