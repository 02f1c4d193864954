"""Builds a model from a GPTQ or AWQ checkpoint, packed where the kernels allow it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from transformers import PreTrainedModel

from ....core.heap import release_free_heap
from ....core.model.info import QuantConfig
from ....core.progress import OnProgress, Progress
from .checkpoint import QUANT_SUFFIXES, QuantMatrix, read_matrix
from .int4_linear import Int4Linear, to_int4

# Takes a state dict, and returns the model and transformers' report on its loading.
Build = Callable[[dict[str, torch.Tensor]], tuple[PreTrainedModel, Any]]


@dataclass(frozen=True)
class QuantLoader:
    """Matrices are unpacked on `device`, one at a time, and the results are kept on `home`."""

    stored: Mapping[str, torch.Tensor]
    quant_config: QuantConfig
    dtype: torch.dtype
    device: str
    home: str
    on_progress: OnProgress

    def dequantized(self, build: Build) -> tuple[PreTrainedModel, Any]:
        weights = self._unquantized(self.home)
        for layer, matrix in self._matrices("Dequantising the weights"):
            weights[f"{layer}.weight"] = matrix.dequantize().to(self.home, self.dtype).contiguous()
        return build(weights)

    def packed(self, build: Build) -> tuple[PreTrainedModel, Any]:
        """`build` must leave the model on the CPU, where it uses the given tensors as they are.

        transformers renames weights as it loads them. So each packed one is stood in for by a
        placeholder of one element, and is put wherever its placeholder ends up.
        """
        weights, packed = self._unquantized("cpu"), {}
        for layer, matrix in self._matrices("Packing the weights"):
            name = f"{layer}.weight"
            if linear := to_int4(matrix, self.quant_config.bits, self.dtype):
                packed[name] = linear.to(self.home)
                shape = linear.out_features, linear.in_features
                weights[name] = torch.zeros((), dtype=self.dtype).expand(shape)
            else:
                weights[name] = matrix.dequantize().to("cpu", self.dtype).contiguous()
        model, report = build(dict(weights))
        places = _places_of({name: weights[name] for name in packed}, model)
        # Any other placeholder was unused, or was split, merged or converted.
        if lost := packed.keys() - places.values():
            for layer, matrix in self._matrices("Dequantising the weights", lost):
                weights[f"{layer}.weight"] = matrix.dequantize().to("cpu", self.dtype).contiguous()
            model, report = build(dict(weights))
        for place, name in places.items():
            packed[name].bias = model.get_submodule(place).bias
            model.set_submodule(place, packed[name])
        return model, report

    def _unquantized(self, device: str) -> dict[str, torch.Tensor]:
        """Copies, or the file would stay mapped with all its pages that were read."""
        return {
            name: tensor.to(device, self.dtype if tensor.is_floating_point() else None, copy=True)
            for name, tensor in self.stored.items()
            if not name.endswith(QUANT_SUFFIXES)
        }

    def _matrices(
        self, activity: str, only: Collection[str] | None = None
    ) -> Iterator[tuple[str, QuantMatrix]]:
        layers = [key.removesuffix(".qweight") for key in self.stored if key.endswith(".qweight")]
        for done, layer in enumerate(layers):
            if only is None or f"{layer}.weight" in only:
                self.on_progress(Progress(activity, done / len(layers)))
                yield layer, read_matrix(self.stored, layer, self.quant_config, self.device)
                release_free_heap()


def is_packed(model: PreTrainedModel) -> bool:
    return any(isinstance(module, Int4Linear) for module in model.modules())


def _places_of(placeholders: Mapping[str, torch.Tensor], model: PreTrainedModel) -> dict[str, str]:
    """For each linear layer whose weight is a placeholder, that placeholder's name."""
    names = {(each.data_ptr(), each.shape): name for name, each in placeholders.items()}
    return {
        place: name
        for place, module in model.named_modules()
        if isinstance(module, torch.nn.Linear)
        and (name := names.get((module.weight.data_ptr(), module.weight.shape)))
    }
