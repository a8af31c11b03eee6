"""Writes small files of each inspected format with the format's own library.

    samples.py DIR              the seeds in fuzz/format
    samples.py DIR every-type   a GGUF file for each tensor type
"""

import io
import os
import sys
import zipfile

import gguf
import numpy
import pyarrow.parquet
import safetensors.numpy

os.chdir(sys.argv[1])
numbers = numpy.arange(16, dtype=numpy.float32)


def write_gguf(name, tensors, **options):
    writer = gguf.GGUFWriter(name, "llama", **options)
    writer.add_custom_alignment(64)
    writer.add_token_list(["a", "bc"])
    writer.add_token_scores([0.5, 1.5])
    writer.add_array("nested", [[1, 2], [3]])
    for index, (tensor, kind) in enumerate(tensors):
        writer.add_tensor(f"w{index}", tensor, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    if tensors:
        writer.write_tensors_to_file()
    writer.close()


if sys.argv[2:] == ["every-type"]:
    for kind, (_, block_bytes) in gguf.GGML_QUANT_SIZES.items():
        # Q8_1 is never stored in a file. 64 blocks leave no padding after the tensor.
        if kind.name != "Q8_1":
            write_gguf(f"{kind.name}.gguf", [(numpy.ones((64, block_bytes), numpy.uint8), kind)])
    sys.exit()

write_gguf("model.gguf", [(numbers, None), (numbers, None)])
write_gguf("big-endian.gguf", [(numbers.copy(), None)], endianess=gguf.GGUFEndian.BIG)
write_gguf("vocabulary.gguf", [])
safetensors.numpy.save_file({"a": numbers, "b": numbers}, "model.safetensors", {"format": "np"})
pyarrow.parquet.write_table(pyarrow.table({"a": numbers}), "table.parquet")
numpy.savez("arrays.npz", a=numbers)

inner = io.BytesIO()
with zipfile.ZipFile(inner, "w") as archive:
    archive.writestr(zipfile.ZipInfo("a"), "text")
with zipfile.ZipFile("nested.zip", "w") as archive:
    archive.writestr(zipfile.ZipInfo("inner.zip"), inner.getvalue())
    archive.comment = b"A comment that is longer than the record before it."
# PyTorch always writes the zip64 records; Python does once there are more files than this.
zipfile.ZIP_FILECOUNT_LIMIT = 0
with zipfile.ZipFile("zip64.zip", "w") as archive:
    archive.writestr(zipfile.ZipInfo("data.pkl"), "text")
