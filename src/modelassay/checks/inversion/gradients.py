"""White-box inversion by gradient ascent (Fredrikson et al., CCS 2015), within the attacker's prior."""

import numpy as np
import torch

from modelassay.checks.inversion.prior import GaussianPrior
from modelassay.core.arrays import Floats, Ints
from modelassay.models.capabilities import Differentiable

_STEP_COUNT = 40
_RELATIVE_STEP_SIZE = 0.1


def invert_by_gradients(
    model: Differentiable, prior: GaussianPrior, initial_latents: Floats, *, target_labels: Ints, max_norm: float
) -> Floats | None:
    """Maximize each attempt's logit margin by projected gradient ascent in the latent space.

    Args:
        model: The differentiable model.
        prior: Decodes latent vectors to records.
        initial_latents: Shape (attempt_count, latent_size).
        target_labels: The class index of each attempt.
        max_norm: The maximum L2 norm of a latent vector.

    Returns:
        The optimized latent vectors, or None if the logits have no gradient with respect to the inputs.
    """
    template = model.build_input_tensor(prior.decode_latents(initial_latents))
    if not template.is_floating_point():
        return None
    mean, components, min_values, max_values, latents = (
        torch.tensor(values, dtype=template.dtype, device=template.device)
        for values in (prior.mean, prior.components, prior.min_values, prior.max_values, initial_latents)
    )
    row_indices, class_indices = torch.arange(len(latents)), torch.as_tensor(target_labels)
    for _ in range(_STEP_COUNT):
        inputs = (mean + latents.requires_grad_() @ components).clamp(min_values, max_values)
        logits = model.compute_logits(inputs.reshape(template.shape))
        if not logits.requires_grad:
            return None
        # The margin over the mean logit keeps increasing after the probability has saturated.
        margins = logits[row_indices, class_indices] - logits.mean(dim=1)
        (gradient,) = torch.autograd.grad(margins.sum(), latents)
        step = _RELATIVE_STEP_SIZE * max_norm * torch.nn.functional.normalize(gradient)
        latents = (latents.detach() + step).renorm(2, 0, max_norm)
    return np.asarray(latents.double().cpu())
