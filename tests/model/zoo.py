"""Tiny models as users save them, each with the probabilities that its own library gives."""

import json
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from sentence_transformers import CrossEncoder
from tokenizers import Tokenizer, processors
from transformers import AutoModelForSequenceClassification as Auto
from transformers import AutoTokenizer

from .. import tiny

ROWS = [
    *tiny.sides(tiny.pairs(8)),
    ("w1 <e1> w2 </e1> w3", "yes [UNK] w4"),
    ("w1 w2 w3 " * 40, "no w4"),
    ("w5", "w6 w7"),
]
_SIZES = {
    **dict.fromkeys(("hidden_size", "embedding_size", "d_model", "pooler_hidden_size"), 32),
    **dict.fromkeys(("intermediate_size", "hidden_dim", "d_ff", "d_inner", "ffn_dim"), 32),
    **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim", "word_embed_proj_dim"), 32),
    **dict.fromkeys(("num_attention_heads", "num_key_value_heads", "decoder_attention_heads"), 2),
    **dict.fromkeys(("num_hidden_layers", "decoder_layers", "num_decoder_layers"), 2),
    **dict.fromkeys(("head_dim", "d_head", "d_kv", "intra_bottleneck_size"), 16),
    "attention_window": 8,
    "max_position_embeddings": 66,
}
CODE = """
from transformers import BertForSequenceClassification


class Flipped(BertForSequenceClassification):
    def forward(self, input_ids, attention_mask, token_type_ids):
        inputs = {"attention_mask": attention_mask, "token_type_ids": token_type_ids}
        return {"logits": -super().forward(input_ids, **inputs).logits}
"""


def edit(path, **changes):
    """Change the keys of a JSON file."""
    path = Path(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def randomise(weights, spread=0.2):
    generator = torch.Generator().manual_seed(0)
    for name, weight in weights:
        is_gain = "norm" in name.lower() and name.endswith("weight")
        weight.data = torch.randn(weight.shape, generator=generator) * spread + is_gain


def save(folder, kind="bert", tokenizer=None, labels=tiny.NLI, **changes):
    tokenizer = tokenizer or tiny.tokenizer(segments=kind in ("bert", "electra", "albert", "xlnet"))
    usual = transformers.AutoConfig.for_model(kind)
    settings = {
        name: size
        for name, size in _SIZES.items()
        if hasattr(usual, name) and not isinstance(getattr(type(usual), name, None), property)
    }
    settings |= {"vocab_size": len(tokenizer), "id2label": dict(enumerate(labels))}
    settings |= {"pad_token_id": 0, "decoder_start_token_id": 0, "bos_token_id": 2}
    settings |= {"eos_token_id": 3, **({"n_head": 2} if kind == "xlnet" else {}), **changes}
    model = Auto.from_config(transformers.AutoConfig.for_model(kind, **settings))
    randomise(model.named_parameters())
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def one_by_one(model, folder, max_length=None):
    """A row that is alone in its batch has no padding, so this is what the model itself says."""
    tokenizer, logits = AutoTokenizer.from_pretrained(folder), []
    for row in ROWS:
        inputs = tokenizer(*row, truncation=True, max_length=max_length, return_tensors="pt")
        with torch.no_grad():
            logits.append(model().eval()(**inputs)["logits"])
    return torch.cat(logits).softmax(1).numpy()


def by_transformers(folder, max_length=None, **options):
    model = Auto.from_pretrained(folder, **options)
    return one_by_one(lambda: model, folder, max_length)


def stock(folder, kind, **changes):
    return by_transformers(save(folder, kind, **changes))


def left_padded(folder, kind):
    edit(save(folder, kind) / "tokenizer_config.json", padding_side="left")
    return by_transformers(folder)


def no_model_max_length(folder, kind):
    edit(save(folder, kind) / "tokenizer_config.json", model_max_length=10**30)
    return by_transformers(folder, max_length=65)


def no_pad_token(folder, kind):
    """Its rows end in the only token that could stand in for padding."""
    core = Tokenizer.from_str(tiny.tokenizer().backend_tokenizer.to_str())
    core.post_processor = processors.TemplateProcessing("$A [SEP]", "$A $B [SEP]", [("[SEP]", 3)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="[SEP]", model_max_length=64
    )
    return by_transformers(save(folder, kind, tokenizer, pad_token_id=None))


def tuples(folder, kind):
    expected = stock(folder, kind)
    edit(folder / "config.json", return_dict=False)
    return expected


def sparse_attention(folder, kind):
    """Each row gets a new model, since BigBird keeps the attention that a short row chose."""
    save(folder, kind, block_size=4, num_random_blocks=1)
    return one_by_one(lambda: Auto.from_pretrained(folder), folder)


def with_markers(segments=True):
    tokenizer = tiny.tokenizer(segments)
    tokenizer.add_tokens(["<e1>", "</e1>"], special_tokens=True)
    return tokenizer


def markers(folder, kind):
    return by_transformers(save(folder, kind, with_markers(kind == "bert")))


def ordinary_padding(folder, kind):
    """A word of the rows pads, as "!" does for GPT-2."""
    tokenizer = tiny.tokenizer(segments=False)
    tokenizer.pad_token = "yes"
    return by_transformers(save(folder, kind, tokenizer, pad_token_id=tokenizer.pad_token_id))


def idle_settings(folder, kind):
    expected = stock(folder, kind)
    edit(folder / "config.json", output_attentions=True, sentence_transformers=None)
    return expected


def inherited_auto_map(folder, kind):
    auto_map = {"AutoConfig": "absent.Config", "AutoModelForCausalLM": "absent.Model"}
    edit(save(folder, kind) / "config.json", auto_map=auto_map)
    return by_transformers(folder)


def own_code(folder, kind="bert"):
    (save(folder, kind) / "flipped.py").write_text(CODE)
    auto_map = {"AutoModelForSequenceClassification": "flipped.Flipped"}
    edit(folder / "config.json", architectures=["Flipped"], auto_map=auto_map)
    return by_transformers(folder, trust_remote_code=True)


def adapt(model, folder, config=None):
    config = config or peft.LoraConfig(task_type="SEQ_CLS", target_modules="all-linear", r=2)
    adapted = peft.get_peft_model(model, config)
    randomise((name, weight) for name, weight in adapted.named_parameters() if weight.requires_grad)
    adapted.save_pretrained(folder)
    return adapted


def adapter(folder, kind="bert"):
    """The base has no head, and the adapter's folder has neither a config nor a tokenizer."""
    base = save(folder.with_name("base"), kind, labels=("a", "b"))
    Auto.from_pretrained(base).base_model.save_pretrained(base)
    adapted = adapt(Auto.from_pretrained(base, num_labels=3), folder)
    return one_by_one(lambda: adapted, base)


def adapter_with_new_tokens(folder, kind):
    model, tokenizer = Auto.from_pretrained(save(folder.with_name("base"), kind)), with_markers()
    model.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=8)
    adapted = adapt(model, folder)
    tokenizer.save_pretrained(folder)
    return one_by_one(lambda: adapted, folder)


def adapter_beside_weights(folder, kind):
    adapted = adapt(Auto.from_pretrained(save(folder, kind)), folder)
    return one_by_one(lambda: adapted, folder)


def adapter_on(base, folder, config=None):
    adapt(Auto.from_pretrained(base), folder, config)
    adapted = peft.PeftModel.from_pretrained(Auto.from_pretrained(base), folder)
    return one_by_one(lambda: adapted, base)


def adapter_of_norms(folder, kind):
    config = peft.LNTuningConfig(task_type="SEQ_CLS", target_modules=["LayerNorm"])
    return adapter_on(save(folder.with_name("base"), kind), folder, config)


def adapter_with_biases(folder, kind):
    config = peft.LoraConfig(task_type="SEQ_CLS", bias="all")
    return adapter_on(save(folder.with_name("base"), kind), folder, config)


def adapter_on_tagger(folder, kind):
    base = save(folder.with_name("base"), kind)
    edit(base / "config.json", architectures=["BertForTokenClassification"])
    return adapter_on(base, folder)


def adapter_by_transformers(folder, kind):
    """It names the task, and has no head."""
    base = save(folder.with_name("base"), kind)
    model = Auto.from_pretrained(base)
    model.add_adapter(peft.LoraConfig(task_type="SEQ_CLS"))
    randomise((name, weight) for name, weight in model.named_parameters() if "lora" in name)
    model.save_pretrained(folder)
    return one_by_one(lambda: model, base)


def adapter_on_cross_encoder(folder, kind):
    base = folder.with_name("cross_encoder")
    cross_encoder(base, kind)
    model = CrossEncoder(str(base))
    adapt(model[0].auto_model, folder)
    return model.predict(ROWS, apply_softmax=True)


def cross_encoder(folder, kind="bert", prompt="maybe w9 ", labels=tiny.NLI):
    base = str(save(folder.with_name("base"), kind, labels=labels))
    prompts = {"prompts": {"own": prompt}, "default_prompt_name": "own"}
    CrossEncoder(base, max_length=20, **prompts).save(str(folder), create_model_card=False)
    scores = CrossEncoder(str(folder)).predict(ROWS, apply_softmax=len(labels) > 1)
    return scores if scores.ndim == 2 else np.c_[1 - scores, scores]


def reranker(folder, kind):
    """One output, and a prompt with a token that would be escaped in a user's text."""
    return cross_encoder(folder, kind, "maybe [SEP] ", ["LABEL_0"])
