"""A structural model as a NumPy archive: arrays of numbers, and a manifest in JSON."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchlingam.graph.files import PathLike
from torchlingam.likelihoods.kinds import saved_mechanisms
from torchlingam.likelihoods.mechanisms import AdditiveNoise, Mechanism
from torchlingam.model.equations import GRAPH_KEY, EquationSystem
from torchlingam.model.noise import EmpiricalNoise
from torchlingam.regressors.gam import AdditiveFunction
from torchlingam.regressors.perceptrons import PerceptronFunction
from torchlingam.table.coding import Coding

FORMAT = "torchlingam.structural_model"
VERSION = 2

# Each is rebuilt from the tensors of its state_dict alone.
_FUNCTIONS: dict[str, type[nn.Module]] = {"splines": AdditiveFunction, "mlp": PerceptronFunction}

_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    RuntimeError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
)


def to_bytes(coding: Coding, equations: EquationSystem, noise: EmpiricalNoise, reach: Any) -> bytes:
    mechanisms = [
        {
            "variable": variable,
            "parents": equations.parents[variable],
            "kind": _kind(equations.mechanism(variable), coding.variables.names[variable]),
        }
        for variable in map(int, equations.mechanisms)
    ]
    manifest = {"format": FORMAT, "version": VERSION, **coding.to_json(), "mechanisms": mechanisms}
    manifest["reach"] = reach
    tensors = equations.state_dict() | noise.state_dict()
    del tensors[GRAPH_KEY]
    arrays = {
        name: (tensor.double() if tensor.element_size() < 4 else tensor).cpu().numpy()
        for name, tensor in tensors.items()
    }
    arrays |= {"cause": equations.cause, "effect": equations.effect}
    buffer = io.BytesIO()
    np.savez(buffer, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)
    return buffer.getvalue()


def _kind(mechanism: Mechanism, name: str) -> str:
    part = mechanism.function if isinstance(mechanism, AdditiveNoise) else mechanism
    for kind, known in (_FUNCTIONS | saved_mechanisms()).items():
        if type(part) is known:
            return kind
    raise ValueError(
        f"The equation of {name!r} comes from an outside regressor, which cannot be saved without "
        "its code. Fit with regressor='gam' or 'mlp'; or, for your own network, keep state_dict()."
    )


def from_file(path: PathLike) -> tuple[Coding, EquationSystem, EmpiricalNoise, Any]:
    content = io.BytesIO(Path(path).read_bytes())
    try:
        if not zipfile.is_zipfile(content):
            raise ValueError("it is not a whole archive")
        content.seek(0)
        with np.load(content, allow_pickle=False) as arrays:
            manifest = json.loads(arrays["manifest"].tobytes())
            if manifest["format"] != FORMAT:
                raise ValueError(f"its format is {manifest['format']!r}")
            if manifest["version"] > VERSION:
                version = manifest["version"]
                raise ValueError(f"it has version {version}, which needs a newer torchlingam")
            return _rebuilt(manifest, {name: torch.from_numpy(arrays[name]) for name in arrays})
    except _DAMAGE as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} cannot be read as a structural model: {reason}.") from error


def _within(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _mechanism(kind: str, parents: list[int], tensors: dict[str, Tensor]) -> Mechanism:
    if kind not in _FUNCTIONS:
        return saved_mechanisms()[kind](parents, **tensors)
    function = _FUNCTIONS[kind](**_within(tensors, "function."))
    return AdditiveNoise(parents, function, tensors["centre"], tensors["scale"])


def _rebuilt(
    manifest: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[Coding, EquationSystem, EmpiricalNoise, Any]:
    mechanisms = {
        saved["variable"]: _mechanism(
            saved["kind"], saved["parents"], _within(tensors, f"mechanisms.{saved['variable']}.")
        )
        for saved in manifest["mechanisms"]
    }
    cause, effect = tensors["cause"].numpy(), tensors["effect"].numpy()
    equations = EquationSystem(cause, effect, tensors["weight"], tensors["intercept"], mechanisms)
    coding, noise = (
        Coding.from_json(manifest),
        EmpiricalNoise(tensors["residuals"], tensors["stream"], tensors.get("shape")),
    )
    with torch.no_grad():
        trial = equations(noise.residuals[noise.stream, :2], {})
    if len(trial) != len(coding.variables) + (coding.grouping is not None):
        raise ValueError("its equations and its variables differ in number")
    return coding, equations.requires_grad_(), noise, manifest.get("reach")
