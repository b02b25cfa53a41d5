"""Converts SmolLM2 or MiniLM from safetensors to GGUF, without torch. Usage: to_gguf.py FOLDER OUTPUT"""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Config = dict[str, Any]
NORMAL, CONTROL = 1, 3


def read_tensors(file: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    raw = file.read_bytes()
    (header_bytes,) = struct.unpack("<Q", raw[:8])
    for name, entry in json.loads(raw[8 : 8 + header_bytes]).items():
        if name == "__metadata__" or name.startswith("pooler") or name.endswith("position_ids"):
            continue
        start, end = (8 + header_bytes + offset for offset in entry["data_offsets"])
        if entry["dtype"] == "BF16":
            # A bfloat16 is the upper half of a float32.
            values = (np.frombuffer(raw[start:end], "<u2").astype("<u4") << 16).view("<f4")
        else:
            values = np.frombuffer(raw[start:end], "<f4")
        yield name, values.reshape(entry["shape"])


def describe_llama(writer: gguf.GGUFWriter, folder: Path, config: Config) -> None:
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.__getitem__))
    writer.add_token_types([CONTROL if number in special else NORMAL for number in range(len(ids))])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def bert_token(word: str) -> str:
    """llama.cpp marks the start of a word, where BERT marks its continuation."""
    if word.startswith("[") and word.endswith("]") and len(word) > 2:
        return word
    return word[2:] if word.startswith("##") else "\u2581" + word


def describe_bert(writer: gguf.GGUFWriter, folder: Path, config: Config) -> None:
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    words = (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")[: config["vocab_size"]]
    special = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(2)
    writer.add_token_list([bert_token(word) for word in words])
    writer.add_token_types([CONTROL if word in special else NORMAL for word in words])


def interleaved(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """The order in which llama.cpp's rotary embedding takes the rows of each head."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def main(folder: Path, output: Path) -> None:
    config: Config = json.loads((folder / "config.json").read_text())
    is_llama = config["model_type"] == "llama"
    writer = gguf.GGUFWriter(output, config["model_type"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    (describe_llama if is_llama else describe_bert)(writer, folder, config)
    architecture = gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.BERT
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, weights in read_tensors(folder / "model.safetensors"):
        if name.endswith("q_proj.weight"):
            weights = interleaved(weights, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            weights = interleaved(weights, config["num_key_value_heads"])
        new_name = str(names.get_name(name, try_suffixes=(".weight", ".bias")))
        if is_llama and weights.ndim == 2:
            kind = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(new_name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
        else:
            writer.add_tensor(new_name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
