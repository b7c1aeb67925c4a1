import pytest
import torch

from torchlingam.ops import native


@pytest.fixture(params=native.instruction_sets())
def instruction_set(request):
    with native.using_instruction_set(request.param):
        assert native.instruction_set() == request.param
        yield request.param


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
