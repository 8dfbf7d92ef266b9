"""Models that the checked code builds or loads: their names, their dtypes and their memory."""

import resource
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file
from support import mark
from torch import nn

import dtypec
from dtypec import tensor_file

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
IDS = torch.ones(1, 4, dtype=torch.long)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))  # body
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.body(x))

    def encode(self, x):
        return self.body(x)


def test_a_new_parameter_has_its_name_and_the_line_of_its_dtype():
    def main(x):
        model = Net().to(BF16)
        model.head = nn.Linear(8, 3)  # new head
        return model(x)

    (error,) = dtypec.check(main, torch.ones(2, 8, dtype=BF16)).findings
    assert (error.module, mark(error.cause.location)) == ("head", "new head")
    assert error.cause.message == 'f32 comes from the parameter "head.weight"'
    assert "model.head.to(torch.bfloat16)" in error.fixes[0]


def test_several_models_go_by_their_variables():
    def main(x):
        teacher, student = Net().half(), Net()  # both
        student(x)
        return teacher.encode(x)

    (error,) = dtypec.check(main, torch.ones(2, 8)).findings
    assert error.module == "teacher.body.0"
    notes = {(note.message, mark(note.location)) for note in error.notes}
    assert ('f16 comes from the parameter "teacher.body.0.weight"', "both") in notes


def types_of(model):
    weights = [*model.named_parameters(remove_duplicate=False), *model.named_buffers()]
    first = {id(x): name for name, x in reversed(weights)}
    return [(name, x.dtype, x.shape, first[id(x)]) for name, x in weights]


@pytest.mark.parametrize(
    "options", [{"dtype": "auto"}, {"dtype": F16}, {"dtype": F32, "device_map": "auto"}]
)
def test_from_pretrained_gives_the_types_of_a_real_load(runs, options):
    """T5 ties its embeddings, and keeps some weights in f32 when it is loaded in f16."""
    config = transformers.T5Config(
        vocab_size=9000, d_model=16, d_kv=8, d_ff=5000, num_layers=1, num_heads=2
    )
    transformers.T5ForConditionalGeneration(config).to(BF16).save_pretrained(
        runs, max_shard_size=200_000
    )
    kind, seen = transformers.T5ForConditionalGeneration, []

    def main(ids):
        model = kind.from_pretrained(runs, **options)
        seen.append(types_of(model))
        return model(ids, decoder_input_ids=ids).logits

    assert dtypec.check(main, IDS).ok
    assert seen[-1] == types_of(kind.from_pretrained(runs, dtype=options["dtype"]))


def save_tiny_llama(folder):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=16, num_hidden_layers=1, **sizes)
    transformers.LlamaModel(config).save_pretrained(folder)


def test_the_load_is_the_origin_of_a_weights_dtype(runs):
    def main(embeddings):
        model = transformers.AutoModel.from_pretrained(runs, dtype=BF16).cuda()  # load
        return model(inputs_embeds=embeddings)

    save_tiny_llama(runs)
    (error,) = dtypec.check(main, torch.ones(1, 4, 16)).errors
    notes = {(note.message, mark(note.location)) for note in error.notes}
    assert ('bf16 comes from the parameter "layers.0.self_attn.q_proj.weight"', "load") in notes


def write_holes(path, tensors):
    """A checkpoint whose data takes no space."""
    with path.open("wb") as file:
        size = tensor_file.write_header(file, tensors, {"format": "pt"})
        file.truncate(file.tell() + size)


@pytest.fixture
def pages_touched():
    """In megabytes, since the test began. Unlike the peak, earlier tests do not hide it."""

    def count():
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt * resource.getpagesize() >> 20

    before = count()
    return lambda: count() - before


def test_large_weights_stay_on_disk(runs, pages_touched):
    config = transformers.LlamaConfig(num_hidden_layers=2, vocab_size=1 << 20)
    with torch.device("meta"):
        state = transformers.LlamaForCausalLM(config).state_dict()
    config.save_pretrained(runs)
    write_holes(runs / "model.safetensors", state)
    assert (runs / "model.safetensors").stat().st_size > 32 << 30

    def main(ids):
        built = transformers.LlamaForCausalLM(config).to(BF16)
        built.load_state_dict(load_file(runs / "model.safetensors", device="cuda"))
        loaded = transformers.AutoModelForCausalLM.from_pretrained(runs, dtype=BF16)
        return built(ids).logits + loaded(ids).logits

    assert dtypec.check(main, IDS).ok
    assert pages_touched() < 500


@pytest.mark.parametrize("is_opened", [False, True])
def test_torch_load_reads_only_small_tensors(runs, is_opened):
    path = runs / "last.pt"
    torch.save({"weight": torch.ones(2048, 1024, dtype=F16), "step": torch.tensor(7)}, path)
    seen = []

    def main(x):
        with path.open("rb") as file:
            state = torch.load(file if is_opened else path, map_location="cuda")
        seen.append((int(state["step"]), str(path) in Path("/proc/self/maps").read_text()))
        return state["weight"] @ x

    assert len(dtypec.check(main, torch.ones(1024)).errors) == 1
    assert seen == [(7, True)]


def test_a_lazy_module_that_the_trace_makes_is_materialized():
    def main(x):
        model = nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d()).cuda()
        model(x).sum().backward()
        assert model[0].weight.grad.shape == (3, 8)
        return model(x.half())

    assert len(dtypec.check(main, torch.ones(2, 8)).errors) == 1


@pytest.mark.skipif(find_spec("flash_attn") is not None, reason="FlashAttention is installed")
def test_the_default_attention_stands_in_for_a_missing_flash_attention(runs):
    def main(ids):
        options = {"dtype": BF16, "attn_implementation": "flash_attention_2", "device_map": "cuda"}
        return transformers.AutoModel.from_pretrained(runs, **options).train()(ids)

    save_tiny_llama(runs)
    report = dtypec.check(main, IDS)
    assert report.ok and report.checked
    assert any("flash_attention_2 is not installed" in guess.message for guess in report.guesses)


def test_accelerate_loads_into_empty_weights_and_ties_them(runs):
    import accelerate

    def load():
        with accelerate.init_empty_weights():
            model = transformers.LlamaForCausalLM(config)
        model.tie_weights()
        return accelerate.load_checkpoint_and_dispatch(model, str(runs), {"": "cpu"}, dtype=F16)

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=1, tie_word_embeddings=True, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(runs)
    seen = []
    assert dtypec.check(lambda ids: seen.append(types_of(load())), IDS).ok
    assert seen[-1] == types_of(load())
