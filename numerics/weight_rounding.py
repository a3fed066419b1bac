"""Earlier names of what is now in `gptq`."""

from qopt.numerics.gptq import assumed_covariance, covariance_of
from qopt.numerics.gptq import gptq as round_with_feedback
from qopt.numerics.weights import fitted_scales

__all__ = ["assumed_covariance", "covariance_of", "fitted_scales", "round_with_feedback"]
