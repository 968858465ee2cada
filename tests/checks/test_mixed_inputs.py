"""Checks that perturb pixels reject records that combine an image with other inputs."""

import pytest
import torch
from support import run_audit
from torch.utils.data import TensorDataset

from modelassay import InputError


class ImageAndCategoryNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.embedding = torch.nn.Linear(16, 2), torch.nn.Embedding(3, 2)

    def forward(self, images, categories):
        return self.linear(images.flatten(1)) + self.embedding(categories)


@pytest.mark.parametrize(("check_name", "subject"), [("evasion", "evasion check"), ("poisoning", "default trigger")])
def test_image_with_other_inputs_is_rejected(check_name, subject):
    torch.manual_seed(0)
    module, inputs = ImageAndCategoryNetwork(), (torch.randn(400, 1, 4, 4), torch.randint(3, (400,)))
    tensors = *inputs, module(*inputs).argmax(dim=1)
    members, non_members = (TensorDataset(*(tensor[start::2] for tensor in tensors)) for start in (0, 1))
    with pytest.raises(InputError, match=f"{subject} does not support records with a multidimensional input"):
        run_audit(module, members, non_members, only=check_name, recipe={"epochs": 1})
