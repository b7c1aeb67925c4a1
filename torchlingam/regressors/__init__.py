"""Regressors of your own for `RESIT`, `CAMUV` and `CAM`, and the functions that networks fit."""

from torchlingam.regressors.custom import BatchRegressor
from torchlingam.regressors.ensembles import NetworkFunction
from torchlingam.regressors.interface import Task
from torchlingam.regressors.perceptrons import PerceptronFunction
from torchlingam.regressors.settings import Network

__all__ = ["BatchRegressor", "Network", "NetworkFunction", "PerceptronFunction", "Task"]
