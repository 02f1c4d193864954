"""Inspect a transformers model folder: its config and the headers of its weights."""

import codecs
import json
import math
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError, ModelFileError
from ..core.models import ModelFile, ModelFormat
from ..core.paths import under
from .hf_shape import folder_shape, text_settings
from .naming import CONFIG, WEIGHTS, WEIGHTS_INDEX, is_pickle
from .signatures import refuse_cut, refuse_stand_in

# The safetensors format's own limit, and far more than any config or index needs.
_MAX_JSON_BYTES = 100_000_000
_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx")
_NUMBER_TYPES = {"BF16": "bfloat16", "F16": "float16", "F32": "float32", "F64": "float64"}
_MASKS = (".attn.bias", ".attention.bias", ".masked_bias")


class _Tensor(NamedTuple):
    number_type: str
    elements: int
    size: int


def has_weights(folder: Path) -> bool:
    return any(
        path.suffix == ".safetensors" or path.name == WEIGHTS_INDEX or is_pickle(path.name)
        for path in folder.iterdir()
    )


def inspect_folder(folder: Path, name: str) -> ModelFile:
    config = _config(folder)
    shards = _shards(folder)
    tensors = {name: tensor for shard in shards for name, tensor in _tensors(shard).items()}
    bytes_by_type = Counter[str]()
    for tensor in tensors.values():
        bytes_by_type[tensor.number_type] += tensor.size
    # GPT-2 and its kin store their attention masks among the weights.
    parameters = sum(t.elements for name, t in tensors.items() if not name.endswith(_MASKS))
    commonest = max(bytes_by_type, key=bytes_by_type.__getitem__, default="unknown")
    return ModelFile(
        name=name,
        path=folder,
        format=ModelFormat.TRANSFORMERS,
        size_bytes=sum(shard.stat().st_size for shard in shards),
        architecture=config["model_type"],
        number_type=_NUMBER_TYPES.get(commonest, commonest),
        trained_window=_trained_window(config),
        shape=folder_shape(config, parameters),
    )


def _config(folder: Path) -> dict[str, Any]:
    if not (folder / CONFIG).exists():
        if (folder / "adapter_config.json").exists():
            raise ModelFileError(
                f"{folder.name} is a LoRA adapter, not a model. Choose the model that it was "
                "trained on."
            )
        raise ModelFileError(
            f"{folder} has no {CONFIG} and no GGUF model. Choose the folder that holds the "
            "model's files, or download the whole model."
        )
    config = _read_json(folder / CONFIG)
    if not isinstance(config.get("model_type"), str):
        raise ModelFileError(
            f"{folder / CONFIG} names no model_type, so this is not a transformers model. Look "
            "for a transformers or GGUF version of it."
        )
    return config


def _trained_window(config: dict[str, Any]) -> int | None:
    windows = map(text_settings(config).get, _WINDOW_KEYS)
    return next((window for window in windows if isinstance(window, int) and window > 0), None)


def _shards(folder: Path) -> list[Path]:
    if (folder / WEIGHTS).exists():
        return [folder / WEIGHTS]
    if (folder / WEIGHTS_INDEX).exists():
        return _indexed_shards(folder / WEIGHTS_INDEX)
    if any(is_pickle(path.name) for path in folder.iterdir()) and not any(
        folder.glob("*.safetensors")
    ):
        raise ModelFileError(
            f"{folder.name} has its weights only as PyTorch pickles, which can run code and are "
            "not loaded. Download a safetensors or GGUF version of this model."
        )
    raise ModelFileError(
        f"{folder.name} lacks its weights: it has neither {WEIGHTS} nor {WEIGHTS_INDEX}. "
        "Download the whole model."
    )


def _indexed_shards(index: Path) -> list[Path]:
    try:
        names = set(_read_json(index)["weight_map"].values())
    except (KeyError, AttributeError, TypeError):
        raise _damaged(index) from None
    try:
        shards = sorted(under(index.parent, str(name)) for name in names)
    except InputError:
        raise _damaged(index) from None
    if not shards:
        raise _damaged(index)
    if missing := [shard.name for shard in shards if not shard.exists()]:
        raise ModelFileError(
            f"{index.parent.name} is incomplete: it lacks {', '.join(missing[:3])}"
            f"{' and more' if missing[3:] else ''}. Download the whole model."
        )
    return shards


def _tensors(shard: Path) -> dict[str, _Tensor]:
    refuse_stand_in(shard)
    with shard.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _MAX_JSON_BYTES:
            raise _damaged(shard)
        refuse_cut(shard, 8 + length)
        header = file.read(length)
    tensors = {}
    try:
        for name, tensor in json.loads(header).items():
            if name != "__metadata__":
                start, end = tensor["data_offsets"]
                elements = min(math.prod(map(int, tensor["shape"])), 8 * (end - start))
                tensors[name] = _Tensor(str(tensor["dtype"]), elements, end - start)
        # The format allows no gaps between tensors.
        refuse_cut(shard, 8 + length + sum(tensor.size for tensor in tensors.values()))
    except (ValueError, KeyError, AttributeError, TypeError, OverflowError, RecursionError):
        raise _damaged(shard) from None
    return tensors


def _read_json(path: Path) -> dict[str, Any]:
    refuse_stand_in(path)
    if path.stat().st_size > _MAX_JSON_BYTES:
        raise _damaged(path)
    data = path.read_bytes()
    if data.startswith(codecs.BOM_UTF8):
        raise ModelFileError(
            f"{path} starts with a byte order mark, which transformers cannot read. Save it as "
            "UTF-8 without one."
        )
    try:
        value = json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{path} is not valid JSON ({error}). Repair it, or download it again."
        ) from None
    if not isinstance(value, dict):
        raise _damaged(path)
    return value


def _damaged(path: Path) -> ModelFileError:
    return ModelFileError(f"{path} is damaged. Download it again.")
