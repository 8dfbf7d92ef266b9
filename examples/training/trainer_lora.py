"""Fine-tunes a Llama with LoRA and transformers' Trainer, on random tokens.

python trainer_lora.py [--model NAME_OR_FOLDER] [--bf16]
"""

import argparse

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments


class RandomTokens(torch.utils.data.Dataset):
    def __init__(self, size, vocab_size):
        self.tokens = torch.randint(vocab_size, (size, 128))

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, index):
        return {"input_ids": self.tokens[index], "labels": self.tokens[index]}


def load_model(name, dtype):
    if name:
        return AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    config = LlamaConfig(
        vocab_size=1000,
        hidden_size=256,
        intermediate_size=688,
        num_hidden_layers=1,
        num_attention_heads=4,
    )
    return AutoModelForCausalLM.from_config(config, dtype=dtype)


def predictions(logits, labels):
    return logits.argmax(dim=-1)


def accuracy(evaluation):
    return {"accuracy": (evaluation.predictions[:, :-1] == evaluation.label_ids[:, 1:]).mean()}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", help="by default, a small one with random weights")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--output", default="runs/lora")
    args = parser.parse_args()

    model = load_model(args.model, torch.bfloat16 if args.bf16 else torch.float16)
    lora = LoraConfig(r=8, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    model = get_peft_model(model, lora)
    model.print_trainable_parameters()

    arguments = TrainingArguments(
        args.output,
        bf16=args.bf16,
        fp16=not args.bf16,
        num_train_epochs=3,
        learning_rate=2e-4,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        gradient_checkpointing=True,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=1,
        logging_steps=50,
    )
    trainer = Trainer(
        model,
        arguments,
        train_dataset=RandomTokens(2000, model.config.vocab_size),
        eval_dataset=RandomTokens(200, model.config.vocab_size),
        preprocess_logits_for_metrics=predictions,
        compute_metrics=accuracy,
    )
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
