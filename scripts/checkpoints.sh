#!/usr/bin/env bash
# Downloads the checkpoints that the examples run into .deps/models, unless they are there.
# HF_ENDPOINT names a mirror, as it does for Hugging Face's own tools.
set -euo pipefail
cd "$(dirname "$0")/.."

# fetch REPOSITORY FILE SHA256. The tests' expected results belong to exactly these bytes.
fetch() {
    local target=.deps/models/${1#*/}/$2
    [[ -f $target ]] && return
    echo "Downloading $2 of $1"
    mkdir -p "${target%/*}"
    if ! curl --fail --silent --show-error --location --retry 2 --connect-timeout 20 \
        --speed-limit 1000 --speed-time 300 --output "$target.part" \
        "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$2"; then
        rm -f "$target.part"
        return 1
    fi
    if [[ $(sha256sum <"$target.part") != "$3  -" ]]; then
        echo "$2 of $1 does not have the expected SHA-256, $3" >&2
        rm -f "$target.part"
        return 1
    fi
    mv "$target.part" "$target"
}

minilm=sentence-transformers/all-MiniLM-L6-v2
gpt2=openai-community/gpt2
fetch $minilm model.safetensors 53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db
fetch $gpt2 model.safetensors 248dfc3911869ec493c76e65bf2fcf7f615828b0254c12b473182f0f81d3a707
fetch $minilm tokenizer.json be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037
fetch $gpt2 tokenizer.json 8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6

llama=HuggingFaceTB/SmolLM2-135M
resnet=timm/resnet18.a1_in1k
fetch $llama model.safetensors 80521b40281d6ce74e35c9282c22539e75aa0ac8578892b2a59955ef78d55da1
fetch $llama tokenizer.json 9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
fetch $resnet model.safetensors 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612
