from inspect import signature

import pytest
import torch

import tsfast
from tests.support import Golden, assert_close, golden_names
from tsfast.models import HiPatch


def as_events(tensors):
    """From the authors' [batch, patch, slot, variable]."""
    mask = tensors["mask"]
    patches, variables = torch.arange(mask.shape[1])[:, None, None], torch.arange(mask.shape[3])
    cells = tensors["X"], tensors["truth_time_steps"], variables.where(mask > 0, -1), patches
    return [each.expand_as(mask).flatten(1) for each in cells]


@pytest.mark.parametrize("name", golden_names("hi_patch"))
@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_golden(name, backend):
    golden = Golden.load(name)
    config, inputs = golden.json("config"), golden.under("input.")
    task = "classify" if config["task"] == "classification" else "forecast"
    sizes = {k: v for k, v in config.items() if k in signature(HiPatch.__init__).parameters}
    model = HiPatch(**sizes | {"task": task}, enc_in=3, num_class=config.get("n_class")).eval()
    model.load_state_dict(golden.under("state."))
    expected = golden.tensors["output"]
    with tsfast.backend(backend):
        if task == "classify":
            found = model.on_events(*as_events(inputs), static=inputs["P_static"])
        else:
            times = inputs["time_steps_to_predict"].repeat_interleave(3, 1)
            found = model.on_events(*as_events(inputs), times, torch.arange(3).repeat(2, 4))
    assert_close(found.view_as(expected), expected)


def events(counts, variables=5):
    shape = len(counts), max(counts)
    times = torch.randint(64, shape) / 64
    own = torch.randint(variables, shape).where(
        torch.arange(shape[1]) < torch.tensor(counts)[:, None], -1
    )
    return [torch.randn(shape), times, own, (4 * times).long()]


def test_padding_order_and_batch_mates_have_no_say():
    model = HiPatch("classify", enc_in=5, num_class=3, hid_dim=8, nhead=2, alpha=0.5, res=0.5)
    given = events([900, 0, 1, 30, 400, 200])
    found = model.on_events(*given)
    with tsfast.backend("reference"):
        assert_close(found, model.on_events(*given))
    order = torch.randperm(900)
    for row, expected in enumerate(found):
        assert_close(model.on_events(*(each[row, None, order] for each in given))[0], expected)


def test_a_patch_past_the_memory_is_refused():
    given = events([400_000])
    with pytest.raises(MemoryError, match="shorter patches"):
        HiPatch("classify", enc_in=5, num_class=2, hid_dim=2).on_events(*given)
