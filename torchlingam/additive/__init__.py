"""The searches of the nonlinear additive-noise methods, over any regressor."""
