#!/usr/bin/env bash
# ./dev gpu: the checks that need a real GPU. usage: gpu.sh check|bench|prepare BUILD_DIR
#
# They run from a kit, BUILD_DIR/gpu, which needs only the driver, NVRTC and cuBLAS, and uses cuDNN
# if it is there. The reference interpreter is part of it, and works out the expected results as
# they are needed.
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "$0")")")
build=$2
kit=$build/gpu
logs=$kit/logs

seconds_in_all=585
seconds_per_stage=240 # there are two, and the checks of each run side by side
seconds_to_compile=150 # for the benchmark's peers, which compile side by side too

kernels=(
    add_noise 'batch=16 | batch=1'
    swiglu 'rows=300 | rows=1'
    residual_rms_norm 'rows=1000 | rows=1'
    masked_softmax 'batch=4, queries=129 | batch=1, queries=1'
)
models=(
    minilm 'batch=3, length=33 | batch=1, length=128'
    gpt2 'batch=2, length=7'
)

prepare() {
    local i python=$root/.deps/frameworks/bin/python
    [[ -x $python ]] || python=python3
    rm -rf "$kit"
    mkdir -p "$kit/lib"
    install --strip "$build/tests/backends/compare_backend" "$build/dtypec" "$kit"
    ldd "$kit/compare_backend" | awk '/jansson|xxhash/ { print $3 }' | xargs -r cp -t "$kit/lib"
    for ((i = 0; i < ${#kernels[@]}; i += 2)); do
        "$kit/dtypec" build "$root/examples/fusion.c" --graph "${kernels[i]}" \
            -o "$kit/${kernels[i]}.dtg"
    done
    for ((i = 0; i < ${#models[@]}; i += 2)); do
        "$kit/dtypec" build "$root/examples/${models[i]}.c" --set dtype=f32 \
            -o "$kit/${models[i]}.dtg"
    done
    PYTHONPATH=$root "$python" -m bench --build "$build" --device cuda --prepare "$kit/bench"
    echo "The kit is in $kit ($(du -sh "$kit" | cut -f1))."
}

names=()
jobs=()
failed=()

# start NAME COMMAND...
start() {
    timeout --verbose "$seconds_per_stage" "${@:2}" >"$logs/$1" 2>&1 &
    names+=("$1")
    jobs+=($!)
}

skip() {
    echo "skipped $1: $2"
}

finish_stage() {
    local i
    for i in "${!jobs[@]}"; do
        if wait "${jobs[i]}"; then
            echo "passed  ${names[i]}: $(tail -n 1 "$logs/${names[i]}")"
        else
            echo "FAILED  ${names[i]}, with more in $logs/${names[i]}:"
            head -n 15 "$logs/${names[i]}" | cut -c 1-200 | sed 's/^/        /'
            failed+=("${names[i]}")
        fi
    done
    names=() jobs=()
}

# The back end of torch.compile, against eager. The kit has the library, and diffusers.
compare_pytorch() {
    local packages=$kit/bench/packages.zip
    [[ ! -f $packages ]] || python3 -m zipfile --extract "$packages" "$logs/packages"
    start torch-compile env DTYPEC_LIBRARY="$kit/bench/libdtypec.so" \
        PYTHONPATH="$root/python:$logs/packages${PYTHONPATH:+:$PYTHONPATH}" \
        python3 "$root/tests/python/compile_on_cuda.py"
}

compare() {
    local i command=("$kit/compare_backend" cuda)
    start cases "${command[@]}" cases
    start random "${command[@]}" random 0 200
    start networks "${command[@]}" networks 0 100
    for ((i = 0; i < ${#kernels[@]}; i += 2)); do
        start "${kernels[i]}" "${command[@]}" kernel "$kit/${kernels[i]}.dtg" "${kernels[i + 1]}"
    done
    for ((i = 0; i < ${#models[@]}; i += 2)); do
        start "${models[i]}" "${command[@]}" model "$kit/${models[i]}.dtg" "${models[i + 1]}"
    done
    finish_stage
}

# The last two tools look at shared memory and barriers, and are kept off the libraries' kernels.
# Ours are named k12_add if generated, and in plain words if written by hand.
sanitize() {
    local tool filter
    for tool in memcheck initcheck racecheck synccheck; do
        filter=()
        [[ $tool =~ race|sync ]] && filter=(--kernel-name 'regex=^(k[0-9]+_|[a-z_]+$)')
        start "$tool" env DTYPEC_SEPARATE_BUFFERS=1 \
            compute-sanitizer --tool "$tool" --error-exitcode 1 "${filter[@]}" \
            "$kit/compare_backend" cuda cases
    done
}

has_pytorch() {
    python3 -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null
}

# PyTorch's operator database imports these.
has_operator_database() {
    has_pytorch && python3 -c 'import expecttest, pytest' 2>/dev/null
}

# Some differences are expected, since the committed recordings computed no values.
compare_operators() {
    [[ -s $logs/operators.jsonl.gz ]] || return 0
    python3 "$root/tests/operators/differences.py" "$logs/operators.jsonl.gz" \
        >"$logs/operator-differences" || failed+=(operator-differences)
    echo "$(grep -c '^[^#]' "$logs/operator-differences") lines in $logs/operator-differences"
}

python_bench() {
    PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} timeout --verbose "$1" \
        python3 -m bench --device cuda --kit "$kit/bench" "${@:2}"
}

# This only fills a cache, so whatever it leaves undone is compiled when it is needed.
compile_peers() {
    local processes=$((($(nproc) + 1) / 2))
    python_bench "$seconds_to_compile" --warm $((processes < 8 ? processes : 8)) bf16 \
        >"$logs/peers" 2>&1 || true
}

# benchmark_for SHARE WORD... takes at most 1/SHARE of the time that is left.
benchmark_for() {
    local status=0 seconds=$(((seconds_in_all - SECONDS) / $1))
    if ((seconds > 0)); then
        python_bench "$seconds" "${@:2}" 2>&1 | tee -a "$logs/bench" || status=$?
    fi
    if ((seconds <= 0 || status == 124)); then
        skip "the rest of bench ${*:2}" "its time is up"
    elif ((status)); then
        failed+=("bench ${*:2}")
    fi
}

# It has the GPU to itself, and whatever time is left. Rows are printed as they are measured, the
# most telling first.
benchmark() {
    if python3 -c 'import transformers' 2>/dev/null; then
        benchmark_for 2 compile bf16
    else
        skip "the benchmark of torch.compile" "python3 has no transformers"
    fi
    benchmark_for 1 kernels decode models bf16
    benchmark_for 1 start kernels f32,minilm
}

# Stops unless there is a GPU. The doctor's probes say early which fast paths can be trusted on it.
begin() {
    if [[ ! -x $kit/compare_backend ]]; then
        echo "There is no kit in $kit. Run ./dev gpu prepare, here or on another machine." >&2
        exit 2
    fi
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$kit/lib
    export PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin DTYPEC_CACHE_DIR=$logs/kernel-cache
    rm -rf "$logs"
    mkdir "$logs"
    "$kit/compare_backend" cuda cases logic || exit 2
    timeout --verbose "$seconds_per_stage" "$kit/dtypec" doctor 2>&1 | tee "$logs/doctor" ||
        failed+=(doctor)
}

end() {
    echo "${#failed[@]} failed, in $SECONDS seconds${failed[*]:+: ${failed[*]}}"
    ((${#failed[@]} == 0))
}

bench() {
    begin
    if ! has_pytorch; then
        echo "The benchmark needs PyTorch for CUDA, which python3 does not have." >&2
        exit 2
    fi
    compile_peers
    benchmark
    end
}

check() {
    local peers=
    begin
    if has_pytorch; then
        compile_peers &
        peers=$!
        compare_pytorch
    else
        skip torch.compile "python3 has no PyTorch for CUDA"
    fi
    compare
    if command -v compute-sanitizer >/dev/null; then
        sanitize
    else
        skip compute-sanitizer "it is not on the PATH"
    fi
    if [[ $peers ]]; then
        start rules python3 "$root/tests/rules/record.py" --device cuda \
            --output "$logs/torch-cuda.txt"
    else
        skip "the recording of PyTorch's CUDA rules" "python3 has no PyTorch for CUDA"
    fi
    if has_operator_database; then
        start operators python3 "$root/tests/operators/record.py" --device cuda \
            --jobs $((($(nproc) + 1) / 2)) --seconds $((seconds_per_stage - 30)) \
            --output "$logs/operators.jsonl.gz"
    else
        skip "the recording of PyTorch's operators" "it needs PyTorch, expecttest and pytest"
    fi
    finish_stage
    compare_operators
    if [[ $peers ]]; then
        wait "$peers"
        benchmark
    else
        skip "the benchmark" "python3 has no PyTorch for CUDA"
    fi
    end
}

"$1"
