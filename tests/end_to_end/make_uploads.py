"""Writes exported models and a ready program into the working folder, with plain ExecuTorch. It needs an SDK."""

import zipfile
from pathlib import Path

import numpy as np
import torch
from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import utils as qnn
from torch import nn
from torch.export import Dim
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e


class WithKeyword(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, x, *, gain):
        return self.conv(x) * gain, None


def save(name, program, *arrays):
    torch.export.save(program, f"{name}.pt2")
    np.savez(f"{name}.inputs.npz", *(array.numpy() for array in arrays))


def save_trained(image):
    quantizer = QnnQuantizer()
    quantizer.set_default_quant_config(QuantDtype.use_8a8w, is_qat=True, is_conv_per_channel=True)
    graph = torch.export.export(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), (image,)).module()
    graph = prepare_qat_pt2e(graph, quantizer)
    for _ in range(4):
        graph(image)
    save("prequantized", torch.export.export(convert_pt2e(graph), (image,)), image)


def save_dynamic(image):
    padded = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU()).eval()
    program = torch.export.export(padded, (image,), dynamic_shapes=({2: Dim("height", min=4, max=8)},))
    save("dynamic", program, image)
    save("too-tall", program, torch.randn(1, 3, 9, 8))
    save_ready_relu("dynamic-ready", image, image[:, :, :5], ({2: Dim("height", min=4, max=8)},))
    dims = {"x": {0: Dim("batch", max=4)}, "gain": None}
    batched = torch.export.export(WithKeyword(), (torch.randn(4, 3, 8, 8),), {"gain": 2}, dynamic_shapes=dims)
    save("dynamic-keywords", batched, image)


def save_ready_relu(name, example, sample, dims=None):
    spec = qnn.generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, qnn.generate_htp_compiler_spec(use_fp16=True))
    program = qnn.to_edge_transform_and_lower_to_qnn(nn.ReLU(), (example,), spec, dynamic_shapes=dims).to_executorch()
    Path(f"{name}.pte").write_bytes(program.buffer)
    np.savez(f"{name}.inputs.npz", sample.numpy())
    np.savez(f"{name}.outputs.npz", sample.relu().numpy())


def save_channels_last(image):
    last = image.contiguous(memory_format=torch.channels_last)
    save("last", torch.export.export(nn.Conv2d(3, 4, 3), (last,)), image.double())
    save_ready_relu("last-ready", last, image)


def save_forward_second(rows):
    """A program holds its methods in the order of their names, so `forward` is its second."""
    modules = {"forward": nn.ReLU(), "decode": nn.Sigmoid()}
    htp = qnn.generate_htp_compiler_spec(use_fp16=True)
    specs = {name: qnn.generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, htp) for name in modules}
    program = qnn.to_edge_transform_and_lower_to_qnn(modules, dict.fromkeys(modules, (rows,)), specs).to_executorch()
    Path("forward-second.pte").write_bytes(program.buffer)
    np.savez("forward-second.inputs.npz", rows.numpy())
    np.savez("forward-second.outputs.npz", rows.relu().numpy())


def save_with_unknown_op(image):
    with zipfile.ZipFile("dynamic.pt2") as whole, zipfile.ZipFile("unknown-op.pt2", "w") as archive:
        for name in whole.namelist():
            archive.writestr(name, whole.read(name).replace(b"aten.relu.default", b"mine.fancy.default"))
    np.savez("unknown-op.inputs.npz", image.numpy())


if __name__ == "__main__":
    torch.backends.mkldnn.enabled = False
    torch.manual_seed(0)
    image, _ = torch.randn(1, 3, 8, 8), torch.randn(4, 8)
    for write in (save_trained, save_dynamic, save_channels_last, save_with_unknown_op):
        write(image)
