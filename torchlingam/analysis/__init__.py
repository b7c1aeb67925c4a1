"""What can be learnt from a fitted graph or an estimator. Nothing here imports an estimator."""
