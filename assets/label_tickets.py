"""Write llm_labelled.csv and llm_new.csv: tickets with the labels that a small LLM gives them.

It downloads google/flan-t5-base, and takes a few minutes on a CPU.
"""

import csv
import random
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

HERE, MODEL = Path(__file__).parent, "google/flan-t5-base"
PROMPT = "{}\nWhat is this message about? OPTIONS: money, delivery, devices, software, utilities"
LABELLED, BATCH = 360, 20

groups: dict[str, list[dict[str, str]]] = {}
for name in ("tickets.csv", "tickets_test.csv"):
    with (HERE / name).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            groups.setdefault(row.pop("selective_group"), []).append(row)
rng = random.Random(0)
# One of each group of paraphrases, so that the rows are independent.
rows = [rng.choice(group) for group in rng.sample([*groups.values()], len(groups))]

tokenizer, model = (
    AutoTokenizer.from_pretrained(MODEL),
    AutoModelForSeq2SeqLM.from_pretrained(MODEL),
)
for start in range(0, len(rows), BATCH):
    batch = rows[start : start + BATCH]
    prompts = [PROMPT.format(row["text"]) for row in batch]
    written = model.generate(
        **tokenizer(prompts, padding=True, return_tensors="pt"),
        max_new_tokens=4,
        output_scores=True,
        return_dict_in_generate=True,
    )
    tokens = written.sequences[:, 1:]
    steps = model.compute_transition_scores(
        written.sequences, written.scores, normalize_logits=True
    )
    chances = torch.where(tokens == tokenizer.pad_token_id, 0, steps).sum(dim=1).exp().tolist()
    answers = tokenizer.batch_decode(tokens, skip_special_tokens=True)
    for row, answer, chance in zip(batch, answers, chances, strict=True):
        row |= {"llm_label": answer, "llm_confidence": f"{chance:.2f}"}

for name, part, columns in (
    ("llm_labelled.csv", rows[:LABELLED], ["text", "label", "llm_label", "llm_confidence"]),
    ("llm_new.csv", rows[LABELLED:], ["text", "llm_label", "llm_confidence"]),
):
    with (HERE / name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(part)
