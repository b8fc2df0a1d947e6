"""A small tokenizer of each family, and a tagger that tags each piece by a table."""

import string

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

FAMILIES = ("cased", "uncased", "bytes", "unigram", "unigram-spaces")
TAGS = ("O", "B-PER", "I-PER")
FIRST_NAMES = ("Ilse", "Odo", "John", "Anna", "Will", "Jean", "Hélène", "Müller", "王")
SURNAMES = ("Varga", "Brandt", "Lee", "Wu", "Turner", "Marc", "GmbH", "伟")
_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
_NAMES = [*FIRST_NAMES, *SURNAMES]
_CHARACTERS = [*string.ascii_letters, *string.digits, *string.punctuation, *"昨天我和开了会明到。"]


def _word_piece(lowercase):
    normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    names = [normalizer.normalize_str(name).strip() for name in _NAMES]
    pieces = [*_SPECIAL, *names, *_CHARACTERS, *(f"##{letter}" for letter in _CHARACTERS)]
    core = Tokenizer(models.WordPiece({k: n for n, k in enumerate(pieces)}, unk_token="<unk>"))
    core.normalizer, core.pre_tokenizer = normalizer, pre_tokenizers.BertPreTokenizer()
    return core


def _byte_level():
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=_SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator([*_NAMES, *(f" {name}" for name in _NAMES)], trainer)
    return core


def _unigram(keeps_spaces):
    """Like XLM-R's, its vocabulary has the special tokens, and a name may follow a bare space."""
    pieces = [*_SPECIAL, *_NAMES, "▁Ilse", "▁Varga", "▁", *_CHARACTERS]
    core = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 3))
    core.normalizer = normalizers.NFKC()
    steps = [pre_tokenizers.WhitespaceSplit()] * (not keeps_spaces) + [pre_tokenizers.Metaspace()]
    core.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return core


def tokenizer_of(family):
    if family in ("cased", "uncased"):
        core = _word_piece(family == "uncased")
    else:
        core = _byte_level() if family == "bytes" else _unigram(family == "unigram-spaces")
    core.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), True, False)
    roles = dict(zip(("cls", "pad", "sep", "unk", "mask"), _SPECIAL, strict=True))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        model_max_length=128,
        model_input_names=["input_ids", "attention_mask"],
        **{f"{role}_token": token for role, token in roles.items()},
    )


def save_tagger(folder, tokenizer, tags=None, sureness=5):
    """`tags` maps a piece to its tag. By default, the first piece of each name has one."""
    if tags is None:
        tags = {
            next(piece for piece in tokenizer.tokenize(lead + name) if piece.strip("▁Ġ(")): tag
            for names, tag in ((FIRST_NAMES, "B-PER"), (SURNAMES, "I-PER"))
            for name in names
            for lead in ("(", " ")
        }
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=4,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=4,
        max_position_embeddings=128,
        pad_token_id=tokenizer.pad_token_id,
        id2label=dict(enumerate(TAGS)),
    )
    model = transformers.BertForTokenClassification(config)
    for name, weight in model.named_parameters():
        weight.data.fill_(name.endswith("LayerNorm.weight"))
    classes = torch.zeros(len(tokenizer), dtype=torch.long)
    for piece, tag in tags.items():
        classes[tokenizer.convert_tokens_to_ids(piece)] = TAGS.index(tag)
    model.bert.embeddings.word_embeddings.weight.data = torch.eye(4)[classes]
    model.classifier.weight.data = sureness * torch.eye(4)[:3]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
