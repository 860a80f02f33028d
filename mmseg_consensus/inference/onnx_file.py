"""Our `.onnx` files: their metadata, and running the network in one.

A file is data. It cannot make us load a library of operators, or open another file.
"""

import importlib.util
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..datasets.depth import BITS
from ..errors import UserError
from ..files import atomic
from .graph import PIXELS, network_in
from .labeller import WindowLabeller
from .setup import Setup, Tiling
from .sizing import Sizing

FORMAT_VERSION = 1


def is_onnx(path: str | Path) -> bool:
    return Path(path).suffix.lower() == '.onnx'


def require_onnx() -> None:
    if not all(map(importlib.util.find_spec, ('onnx', 'onnxruntime'))):
        raise UserError(
            "ONNX files need the `export` extra: pip install onnx onnxruntime 'ml_dtypes<0.6'"
        )


def session_options() -> Any:
    """For ONNX Runtime to use as many threads as torch, and to leave them to torch in between."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised as well
    options.intra_op_num_threads = torch.get_num_threads()
    options.enable_mem_pattern = False  # it keeps a second copy of the working memory
    options.add_session_config_entry('session.intra_op.allow_spinning', '0')
    return options


def open_session(model: Any, options: Any = None, **settings: Any) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(
        model.SerializeToString(),
        options or session_options(),
        ['CPUExecutionProvider'],
        **settings,
    )


@dataclass(frozen=True)
class Metadata:
    """What a file says of itself. Each field is one entry, in JSON.

    Attributes:
        resize: The model's rule. It is `None` if the model has steps that no graph can hold.
        bare: Whether the graph leaves out `resize`, and the tiling in `setup`.
        size: The only size of picture that the graph takes, if that is fixed.
        window: The only size that the network in such a graph takes.
        splits: Where each labelled split lies in a dataset's folder, for `test`.
    """

    classes: list[str]
    palette: list[list[int]]
    picture_bits: int | None
    resize: Sizing | None
    setup: Setup
    bare: bool = False
    size: Sequence[int] | None = None
    window: Sequence[int] | None = None
    precision: str = 'float32'
    splits: dict[str, dict] = field(default_factory=dict)

    def entries(self) -> dict[str, str]:
        fields = dict(asdict(self), format_version=FORMAT_VERSION)
        if self.picture_bits is None:
            del fields[BITS]
        return {key: json.dumps(value) for key, value in fields.items()}

    @classmethod
    def parse(cls, entries: dict[str, str]) -> 'Metadata':
        if 'format_version' not in entries:
            raise ValueError('it was not written by this release of `export`: export it again')
        if json.loads(entries['format_version']) > FORMAT_VERSION:
            raise ValueError('it has a newer format: upgrade mmseg-consensus to read it')
        fields = {key: json.loads(entries.get(key, 'null')) for key in cls.__annotations__}
        if fields['resize'] is None:
            raise ValueError('its model has test steps that the file leaves out')
        setup = Setup(**fields['setup'] | dict(tiling=Tiling(**fields['setup']['tiling'])))
        if len(fields['classes']) != max(setup.channels, 2):
            raise ValueError('its classes do not match its logits')
        fields.update(resize=Sizing(**fields['resize']), setup=setup)
        return cls(**fields)


class OnnxLabeller(WindowLabeller):
    """Runs a file's network in ONNX Runtime, and does the rest as for a checkpoint.

    The file's whole graph gives the same labels, but holds every logit of the picture at once.
    """

    device = torch.device('cpu')
    batch_pixels = 0

    def __init__(self, network: Any, metadata: Metadata) -> None:
        self.session = open_session(network)
        self.metadata, self.setup = metadata, metadata.setup

    def logits(self, batch: Tensor) -> Tensor:
        size, window = self.metadata.size, self.metadata.window
        if size and window and list(window) != list(batch.shape[2:]):
            raise ValueError('the ONNX file was exported with --size {}x{}'.format(*size))
        try:
            return torch.from_numpy(self.session.run(None, {PIXELS: batch.contiguous().numpy()})[0])
        except Exception as error:  # the runtime's errors share no other base
            raise ValueError(f'ONNX Runtime failed: {error}') from None


def parts_of(message: Any) -> Iterator[Any]:
    """A protobuf message, and all those inside it."""
    yield message
    for kind, value in message.ListFields():
        if kind.message_type is not None:
            for part in [value] if hasattr(value, 'ListFields') else value:
                yield from parts_of(part)


def write_onnx(model: Any, metadata: Metadata, path: Path) -> None:
    import onnx

    onnx.helper.set_model_props(model, metadata.entries())
    with atomic(path) as file:
        file.write(model.SerializeToString())


def read_onnx(path: Path) -> OnnxLabeller:
    require_onnx()
    import onnx

    try:
        model = onnx.load_from_string(path.read_bytes())
        for part in parts_of(model.graph):
            if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
                raise ValueError('it refers to weights in another file')
            if isinstance(part, onnx.NodeProto) and part.domain not in ('', 'ai.onnx'):
                raise ValueError(f'it uses {part.domain}.{part.op_type}, which is not plain ONNX')
        metadata = Metadata.parse({entry.key: entry.value for entry in model.metadata_props})
        return OnnxLabeller(network_in(model.graph, metadata.window), metadata)
    except Exception as error:  # a damaged file can fail in any way
        raise UserError(f'{path} is not an ONNX model that can be loaded: {error}.') from None
