"""Regressors of your own for `RESIT`, `CAMUV` and `CAM`, and the functions that networks fit."""

from torchlingam.regression.nonlinear.base import Task
from torchlingam.regression.nonlinear.custom import BatchRegressor
from torchlingam.regression.nonlinear.ensembles import NetworkFunction
from torchlingam.regression.nonlinear.perceptrons import PerceptronFunction
from torchlingam.regression.nonlinear.settings import Network

__all__ = ["BatchRegressor", "Network", "NetworkFunction", "PerceptronFunction", "Task"]
