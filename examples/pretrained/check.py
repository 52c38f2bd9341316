"""Compares these examples with PyTorch. `check` starts it, with cargo's messages as its input."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from workloads import resnet18

HUB = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shapewise" / "hub"
RESNET, MINILM = "timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "distilbert/distilgpt2"
SENTENCES = [
    "Where can I get a coffee?",
    "Ein Café gibt es an der Ecke, gleich neben 東京 Sushi!",
    "",
    "The espresso bar opens at seven.",
    "a very long sentence " * 80,
]


def run(program: Path, saved: Path, *arguments: str | Path) -> tuple[list[str], dict[str, Tensor]]:
    """What it printed, and what it saved."""
    command = [program, "--save", saved, *arguments]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print("\n".join(line[:100] for line in printed.splitlines()))
    return printed.splitlines(), load_file(saved)


def compare(name: str, ours: dict[str, Tensor], expected: Tensor) -> None:
    for way in ("eager", "planned"):
        assert ours[way].shape == expected.shape
        error = (ours[way] - expected).abs().max() / expected.abs().max()
        print(f"{name}, {way}: {error:.1e} of the largest output")
        assert error <= 1e-4


def normalized(images: Tensor) -> Tensor:
    mean = torch.tensor([0.485, 0.456, 0.406]).reshape(3, 1, 1)
    deviation = torch.tensor([0.229, 0.224, 0.225]).reshape(3, 1, 1)
    return (images - mean) / deviation


def check_resnet(program: Path, folder: Path) -> None:
    size = (470, 300)
    fractal = Image.effect_mandelbrot(size, (-2, -1, 1, 1), 50)
    shades = [Image.linear_gradient("L").resize(size), Image.radial_gradient("L").resize(size)]
    picture = Image.merge("RGB", [fractal, *shades])
    picture.save(folder / "picture.png")
    printed, ours = run(program, folder / "scores", folder / "picture.png")

    middle = picture.resize((235, 235), Image.Resampling.BICUBIC, (85, 0, 385, 300))
    pixels = torch.tensor(np.array(middle.crop((6, 6, 230, 230)))).permute(2, 0, 1)
    assert (ours["input"] - normalized(pixels / 255)).abs().mean() < 0.01
    model = resnet18().eval()
    model.load_state_dict(load_file(HUB / RESNET / "model.safetensors"))
    scores = model(ours["input"])
    compare("resnet18", ours, scores)
    assert [int(line.split()[1]) for line in printed] == scores[0].topk(5).indices.tolist()


def check_sentences(program: Path, folder: Path) -> None:
    printed, ours = run(program, folder / "vectors", *SENTENCES)
    tokens = AutoTokenizer.from_pretrained(MINILM)(
        SENTENCES, padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    hidden = AutoModel.from_pretrained(MINILM)(**tokens).last_hidden_state
    vectors = nn.functional.normalize((hidden * tokens["attention_mask"][..., None]).sum(1))
    compare("sentence_embeddings", ours, vectors)
    order = (vectors[1:] @ vectors[0]).argsort(descending=True)
    assert [line[9:] for line in printed[1:]] == [SENTENCES[index + 1] for index in order]


def check_generation(program: Path, folder: Path) -> None:
    prompts = ["A", *SENTENCES[:2], " ".join(f"{n} and {n * n}," for n in range(205))]
    _, ours = run(program, folder / "tokens", *prompts)
    tokenizer = AutoTokenizer.from_pretrained(GPT2)
    model = AutoModelForCausalLM.from_pretrained(GPT2)
    for index, prompt in enumerate(prompts):
        tokens = tokenizer(prompt, return_tensors="pt")
        length = tokens["input_ids"].shape[1]
        expected = model.generate(**tokens, do_sample=False, max_length=min(length + 40, 1025))
        assert torch.equal(ours[f"tokens_{index}"], expected[0, length:]), prompt
    weights, cache = 4 * model.num_parameters(), 4 * 6 * 2 * 1024 * 768
    share = (ours["held"].item() - cache) / weights
    print(f"generate: PyTorch's tokens, in {share:.2f} times the weights and the cache")
    assert share <= 1.2


def digits(name: str, header: int) -> Tensor:
    data = gzip.decompress((Path(__file__).parents[1] / "data" / name).read_bytes())
    return torch.tensor(list(data[header:]))


def check_fine_tuning(program: Path, folder: Path) -> None:
    printed, ours = run(program, folder / "tuned", "--model", HUB / RESNET)
    assert float(printed[1].removeprefix("test accuracy: ").removesuffix("%")) >= 95
    model = resnet18().eval()
    model.fc = nn.Linear(512, 10)
    model.load_state_dict(ours, strict=True)
    for key, original in load_file(HUB / RESNET / "model.safetensors").items():
        assert torch.equal(ours[key], original) != key.startswith(("layer4.", "fc.")), key

    images = digits("digits-images.idx.gz", 16).reshape(-1, 1, 8, 8) / 16
    large = nn.functional.interpolate(images, scale_factor=8, mode="bilinear")
    right = model(normalized(large)).argmax(1) == digits("digits-labels.idx.gz", 8)
    print(
        f"fine_tune: PyTorch loads the file strictly, and reads {right.float().mean():.1%} of all digits"
    )
    assert right.float().mean() >= 0.95


def main() -> None:
    built = (message.get("executable") for message in map(json.loads, sys.stdin))
    programs = {Path(path).stem: Path(path) for path in built if path}
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        check_resnet(programs["resnet18"], Path(folder))
        check_sentences(programs["sentence_embeddings"], Path(folder))
        check_generation(programs["generate"], Path(folder))
        check_fine_tuning(programs["fine_tune"], Path(folder))


if __name__ == "__main__":
    main()
