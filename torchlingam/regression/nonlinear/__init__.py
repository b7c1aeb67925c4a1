"""The regressors of the nonlinear methods, behind one interface."""
