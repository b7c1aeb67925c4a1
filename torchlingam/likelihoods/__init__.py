"""How a variable can follow its parents: for each way, its loss, its fit and its mechanism."""
