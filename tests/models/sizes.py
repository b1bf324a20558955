"""Every registered model, small."""

from inspect import signature

from tsfast import models

_SMALL = {
    **{"seq_len": 24, "enc_in": 3, "d_model": 8, "d_ff": 5, "n_heads": 2, "num_kernels": 2},
    **{"top_k": 3, "embed_size": 2, "moving_avg": 5, "n_dispatchers": 3, "n_cluster": 2},
    **{
        "conv_channels": 4,
        "residual_channels": 4,
        "hidden_size": 6,
        "m_model": 8,
        "hid_dim": 6,
        "d_kv": 3,
        "v_dropout": 0.0,
    },
}
_BY_TASK = {"forecast": {"pred_len": 8}, "classify": {"num_class": 4}}


def ordinary(task=None):
    """The models that the estimators' common tests can afford. The others have their own."""
    entries = {name: models.get(name) for name in models.names(task)}
    return [name for name, entry in entries.items() if entry.effort == 1 and not entry.irregular]


def small(name, task=None, **options):
    """In eval mode. Sizes and options that the model has no argument for are left out."""
    entry = models.get(name)
    task = task or entry.tasks[0]
    sizes = _SMALL | _BY_TASK.get(task, {}) | options
    sizes = dict(entry.fitted_to(sizes["seq_len"], sizes.get("pred_len", 0))) | sizes
    known = signature(entry.build.__init__).parameters
    return entry.build(task, **{k: v for k, v in sizes.items() if k in known}).eval()
