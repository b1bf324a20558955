"""Training on several processes, when `torchrun` has started them. With one, these do nothing."""

import atexit
import os

import torch
from torch import Tensor, nn
from torch import distributed as dist


def processes() -> int:
    return int(os.environ.get("WORLD_SIZE", "1")) if "RANK" in os.environ else 1


def rank() -> int:
    return int(os.environ.get("RANK", "0"))


def own_device(name: str | torch.device) -> torch.device:
    """Under `torchrun`, "cuda" is the process's own GPU."""
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {name!r}, but torch finds no GPU")
    if device.type == "cuda" and device.index is None and processes() > 1:
        return torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    return device


def synchronised(model: nn.Module, device: torch.device) -> nn.Module:
    """`model` with the first process's weights, and with its gradients averaged over all."""
    if processes() == 1:
        return model
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return nn.parallel.DistributedDataParallel(model)


def from_first(tensor: Tensor) -> Tensor:
    if processes() > 1:
        dist.broadcast(tensor, 0)
    return tensor


def mean_of_all(value: Tensor) -> float:
    if processes() > 1:
        dist.all_reduce(value := value.clone())
    return value.item() / processes()
