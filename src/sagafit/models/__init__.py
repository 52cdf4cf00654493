"""Linear models without scikit-learn: what the estimators and the command share."""

from sagafit.models.files import load_model, save_model
from sagafit.models.fitting import certify, fit
from sagafit.models.model import Model
from sagafit.models.objective import Objective, Options

__all__ = ["Model", "Objective", "Options", "certify", "fit", "load_model", "save_model"]
